package fleet

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/release"
)

// bundle is what a version stands for, and so what a rollback brings back: the files, and how they are run.
type bundle struct {
	Files    string            `json:"files"` // the release's id on the nodes
	App      config.App        `json:"app"`
	Services []config.Service  `json:"services"`
	Cron     []config.CronJob  `json:"cron"`
	Secrets  map[string]string `json:"secrets"`
}

func (s settings) bundle() bundle {
	return bundle{s.Release.ID, s.Config.App, s.Config.Services, s.Config.Cron, s.appSecrets()}
}

func (s *settings) adopt(b bundle, name release.Name) {
	s.Release, s.Config.App, s.Config.Services, s.Config.Cron = Release{b.Files, name}, b.App, b.Services, b.Cron
	if s.Earlier = (&earlierSecrets{b.Secrets}); maps.Equal(b.Secrets, s.Secrets) {
		s.Secrets, s.Earlier = b.Secrets, nil
	}
}

func (b bundle) fingerprint() string { return nodeapi.Fingerprint(b) }

// shipped is a release that went live. One that failed is never listed, and so pushes no good one out.
type shipped struct {
	release.Name
	Bundle     bundle    `json:"bundle"`
	Time       time.Time `json:"time"`
	Who        string    `json:"who"`
	RolledBack bool      `json:"rolled_back"`
}

// history is in the order of going live. The live release is the last one that was not rolled back.
type history []shipped

func (h history) find(name release.Name) int {
	return slices.IndexFunc(h, func(s shipped) bool { return s.Compare(name) == 0 })
}

// with records that a release is live, and forgets the oldest beyond keep. Those that were rolled back go first.
func (h history) with(live shipped, rollback bool, keep int) history {
	h = slices.Clone(h)
	if at := h.find(live.Name); rollback && at >= 0 {
		for i := at; i < len(h); i++ {
			h[i].RolledBack = i > at
		}
	} else {
		h = append(slices.DeleteFunc(h, func(s shipped) bool { return s.Compare(live.Name) == 0 }), live)
	}
	for len(h) > keep {
		at := max(0, slices.IndexFunc(h, func(s shipped) bool { return s.RolledBack }))
		h = slices.Delete(h, at, at+1)
	}
	return h
}

// target returns the release that a rollback means: the named one, or the last good one before the live one.
func (h history) target(live release.Name, version string) (shipped, error) {
	if version == "" {
		for _, earlier := range slices.Backward(h[:max(0, h.find(live))]) {
			if !earlier.RolledBack {
				return earlier, nil
			}
		}
		return shipped{}, fault.Refused("there is no earlier release to go back to; see `primetime releases`")
	}
	name, err := release.ParseName(version)
	if err != nil {
		return shipped{}, err
	}
	if at := h.find(name); at >= 0 {
		return h[at], nil
	}
	var kept []string
	for _, s := range h {
		kept = append(kept, s.Version)
	}
	return shipped{}, fault.Usage("release %s is not kept; choose from: %s", version, strings.Join(kept, ", "))
}

// nameFor decides a bundle's version: the one asked for, else its git tag, else a generated one.
func (h history) nameFor(b bundle, live Release, asked, tag *release.Name, allowDowngrade bool) (release.Name, error) {
	var taken []release.Name
	for _, s := range h {
		taken = append(taken, s.Name)
	}
	if len(h) == 0 {
		live = Release{}
	}
	holds := func(name release.Name) bool {
		return h.find(name) >= 0 && h[h.find(name)].Bundle.fingerprint() == b.fingerprint()
	}
	chosen := asked
	switch {
	case asked != nil:
		if h.find(*asked) >= 0 && !holds(*asked) {
			return release.Name{}, fault.Refused("version %s is already another release; choose a new one", asked.Version)
		}
	case len(h) > 0 && holds(live.Name) && (tag == nil || tag.Compare(live.Name) <= 0):
		return live.Name, nil
	case tag == nil, len(h) > 0 && b.Files == live.ID && tag.Compare(live.Name) <= 0: // the same code, with other settings
		return live.Next(taken), nil
	case h.find(*tag) >= 0 && !holds(*tag) && tag.Compare(live.Name) >= 0:
		return tag.Next(taken), nil
	default:
		chosen = tag
	}
	if len(h) > 0 && chosen.Compare(live.Name) < 0 && !allowDowngrade {
		return release.Name{}, fault.Refused("version %s is older than %s, which is live; to go back use `primetime rollback`, or add --allow-downgrade to `primetime deploy`",
			chosen.Version, live.Version)
	}
	if h.find(*chosen) >= 0 && !holds(*chosen) {
		return chosen.Next(taken), nil
	}
	return *chosen, nil
}

func (f *Fleet) nameRelease(ctx context.Context, project *config.Project, b bundle, options DeployOptions) (release.Name, error) {
	var asked, tag *release.Name
	if options.Version != "" {
		name, err := release.ParseName(options.Version)
		if err != nil {
			return name, err
		}
		asked = &name
	} else if name, found := release.Tag(ctx, project.Path(project.App.Source), filepath.Base(project.File)); found {
		tag = &name
	}
	state := f.state()
	if asked != nil && state.History.find(*asked) < 0 && slices.Contains(state.Versions, asked.Version) {
		return *asked, fault.Refused("version %s was already another release; choose a new one", asked.Version)
	}
	for _, s := range state.History {
		if s.RolledBack && s.Bundle.Files == b.Files && b.Files != state.Settings.Release.ID {
			f.warn("these are the files of %s, which was rolled back", s.Version)
		}
	}
	return state.History.nameFor(b, state.Settings.Release, asked, tag, options.AllowDowngrade)
}

// ReleaseInfo describes a release that can be gone back to.
type ReleaseInfo struct {
	Version    string    `json:"version"`
	ID         string    `json:"id"`
	Deployed   time.Time `json:"deployed"`
	By         string    `json:"by"`
	Live       bool      `json:"live"`
	RolledBack bool      `json:"rolled_back"`
}

// Releases lists the kept releases, the highest version first.
func (f *Fleet) Releases() []ReleaseInfo {
	state, releases := f.state(), []ReleaseInfo{}
	for _, s := range slices.SortedFunc(slices.Values(state.History), func(a, b shipped) int { return b.Compare(a.Name) }) {
		releases = append(releases, ReleaseInfo{s.Version, s.Bundle.Files, s.Time, s.Who, s.Version == state.Settings.Release.Version, s.RolledBack})
	}
	return releases
}

// Release is the live release's version.
func (f *Fleet) Release() string { return f.state().Settings.Release.Version }
