package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/primetime-cli/primetime/internal/config"
)

func shipped(t *testing.T, source string, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	project := &config.Project{File: filepath.Join(dir, source, "fleet.yaml")}
	project.App = config.App{Source: ".", Secrets: "conf/keys", Shared: []string{"uploads"}, Scratch: []string{"tmp/incoming"}}
	folder, err := ReadFolder(project)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, entry := range folder.manifest {
		if !entry.Mode.IsDir() {
			names = append(names, entry.Path)
		}
	}
	return strings.Join(names, " ")
}

func TestWhatIsShipped(t *testing.T) {
	got := shipped(t, "site", map[string]string{
		".git/HEAD": "", ".gitignore": "\uFEFF*.log\r\n/site/tmp/\r\ndist\r\n", "site/.primetimeignore": "!dist\nnotes\n", "site/lib/.gitignore": "!keep.log\n",
		"site/app.py": "", "site/debug.log": "", "site/lib/keep.log": "", "site/dist/app.js": "", "site/notes": "", "site/tmp/cache": "",
		"site/fleet.yaml": "", "site/conf/keys": "", "site/.env": "", "site/.envrc": "", "site/lib/.env.local": "", "site/.primetime/x/record": "",
		"site/backups/dump.sql": "", "site/old/shop-1.primetime.zip": "", "site/uploads/photo.jpg": "",
	})
	if want := ".primetimeignore app.py dist/app.js lib/.gitignore lib/keep.log tmp/incoming uploads"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestASourceThatItsRepositoryIgnoresIsStillShipped(t *testing.T) {
	if got := shipped(t, "build", map[string]string{".git/HEAD": "", ".gitignore": "build\n", "build/app.py": ""}); !strings.Contains(got, "app.py") {
		t.Errorf("got %s", got)
	}
}
