package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/operator"
)

// Name is what a release is called.
type Name struct {
	Version string `json:"version"`
	// Base is the last version that a person chose. Generated ones extend it, and so sort before their next choice.
	Base string `json:"base"`
}

// ParseName reads a version that a person gave.
func ParseName(text string) (Name, error) {
	if _, err := version.NewVersion(text); err != nil || len(text) > 64 {
		return Name{}, fault.Usage("%q is not a version; write it like 1.4.0 or 2.0.0-rc1", text)
	}
	text = strings.TrimPrefix(text, "v")
	return Name{text, text}, nil
}

// Compare orders two names. Build metadata makes no difference.
func (n Name) Compare(other Name) int {
	return version.Must(version.NewVersion(n.Version)).Compare(version.Must(version.NewVersion(other.Version)))
}

// Next generates a version: 1.4.0 is followed by 1.4.0.1, and 2.0.0-rc1 by 2.0.0-rc1.1.
func (n Name) Next(taken []Name) Name {
	base := cmp.Or(n.Base, "0")
	stem, _, _ := strings.Cut(version.Must(version.NewVersion(base)).String(), "+")
	last := 0
	for _, name := range append(slices.Clip(taken), n) {
		if rest, extends := strings.CutPrefix(name.Version, stem+"."); extends {
			count, _ := strconv.Atoi(rest)
			last = max(last, count)
		}
	}
	return Name{fmt.Sprintf("%s.%d", stem, last+1), base}
}

// Tag returns the highest version among the git tags of dir's commit, unless tracked files have been edited
// since. The config may be: it is not shipped.
func Tag(ctx context.Context, dir, configName string) (tag Name, found bool) {
	git := func(args ...string) (string, error) {
		cmd := operator.Command(ctx, "git", append([]string{"--no-optional-locks", "-C", dir}, args...)...)
		output, err := cmd.Output()
		return string(output), err
	}
	tags, _ := git("tag", "--points-at", "HEAD") // no git, or no repository, means no tag
	for text := range strings.FieldsSeq(tags) {
		if name, err := ParseName(text); err == nil && (!found || name.Compare(tag) > 0) {
			tag, found = name, true
		}
	}
	if !found {
		return tag, false
	}
	edits, err := git("status", "--porcelain", "--untracked-files=no", "--", ".", ":(exclude,literal)"+configName)
	return tag, err == nil && edits == ""
}
