package fleet

import (
	"strings"
	"testing"

	"github.com/primetime-cli/primetime/internal/release"
)

func name(version string) *release.Name {
	if version == "" {
		return nil
	}
	parsed, _ := release.ParseName(version)
	return &parsed
}

func TestNamingARelease(t *testing.T) {
	generated := release.Name{Version: "1.4.0.1", Base: "1.4.0"}
	h := history{{Name: *name("1.4.0"), Bundle: bundle{Files: "tagged"}}, {Name: generated, Bundle: bundle{Files: "hotfix"}}}
	newSecret := bundle{Files: "hotfix", Secrets: map[string]string{"A": "b"}}
	for _, c := range []struct {
		bundle           bundle
		asked, tag, want string
	}{
		{bundle{Files: "new"}, "", "", "1.4.0.2"},
		{bundle{Files: "hotfix"}, "", "", "1.4.0.1"},
		{bundle{Files: "hotfix"}, "", "1.4.1", "1.4.1"},
		{newSecret, "", "1.4.0", "1.4.0.2"},
		{bundle{Files: "new"}, "1.10", "", "1.10"},
		{bundle{Files: "new"}, "1.4.0-rc1", "", "is older"},
		{bundle{Files: "tagged"}, "", "1.4.0", "is older"},
		{bundle{Files: "new"}, "v1.4", "", "already another"},
	} {
		got, err := h.nameFor(c.bundle, Release{"hotfix", generated}, name(c.asked), name(c.tag), false)
		if err == nil && got.Version != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestAGeneratedVersionSortsBeforeTheNextChosenOne(t *testing.T) {
	for chosen, next := range map[string]string{"1.4": "1.4.1", "2.0.0-rc1": "2.0.0", "1.0.0+build5": "1.0.1", "2027.3.5.1": "2027.3.5.2"} {
		generated := name(chosen).Next(nil)
		again := generated.Next(nil)
		if generated.Compare(*name(chosen)) <= 0 || again.Compare(generated) <= 0 || again.Compare(*name(next)) >= 0 {
			t.Errorf("%s, %s, %s and %s are out of order", chosen, generated.Version, again.Version, next)
		}
	}
}

func TestRollbackSkipsWhatWasRolledBack(t *testing.T) {
	var h history
	for _, event := range []string{"1", "2", "back to 1", "3", "back to 1", "4"} {
		version, rollback := strings.CutPrefix(event, "back to ")
		h = h.with(shipped{Name: *name(version)}, rollback, 2)
	}
	if target, err := h.target(*name("4"), ""); err != nil || target.Version != "1" || len(h) != 2 {
		t.Errorf("got %v, %v from %v", target, err, h)
	}
}
