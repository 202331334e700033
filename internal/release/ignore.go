package release

import (
	"bufio"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
)

// ignoreRules applies .gitignore files as git does, from the top of the repository down, and .primetimeignore
// files after them.
type ignoreRules struct {
	top      string   // the repository, or the source if it is in none
	prefix   []string // from top to the source
	patterns map[string][]gitignore.Pattern
}

func newIgnoreRules(dir string) *ignoreRules {
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err != nil {
			continue
		}
		rules := &ignoreRules{top: top, patterns: map[string][]gitignore.Pattern{}}
		below := strings.FieldsFunc(dir[len(top):], func(r rune) bool { return r == filepath.Separator })
		// A source that the repository ignores as a whole, such as a build's output, is not under its rules.
		if len(below) > 0 && rules.ignore(path.Join(below...), true) {
			break
		}
		rules.prefix = below
		return rules
	}
	return &ignoreRules{top: dir, patterns: map[string][]gitignore.Pattern{}}
}

func (r *ignoreRules) ignore(name string, isDir bool) bool {
	parts := slices.Concat(r.prefix, strings.Split(name, "/"))
	return gitignore.NewMatcher(r.inForce(parts[:len(parts)-1])).Match(parts, isDir)
}

func (r *ignoreRules) inForce(dir []string) []gitignore.Pattern {
	key := path.Join(dir...)
	if patterns, known := r.patterns[key]; known {
		return patterns
	}
	var patterns []gitignore.Pattern
	if len(dir) > 0 {
		patterns = slices.Clone(r.inForce(dir[:len(dir)-1]))
	}
	for _, name := range []string{".git/info/exclude", ".gitignore", ".primetimeignore"} {
		text, _ := os.ReadFile(filepath.Join(r.top, key, name)) // most folders have none
		for lines := bufio.NewScanner(strings.NewReader(strings.TrimPrefix(string(text), "\uFEFF"))); lines.Scan(); {
			if line := lines.Text(); strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
				patterns = append(patterns, gitignore.ParsePattern(line, slices.Clone(dir)))
			}
		}
	}
	r.patterns[key] = patterns
	return patterns
}
