package release

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/primetime-cli/primetime/internal/config"
)

func written(t *testing.T, files map[string]string) string {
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
	return dir
}

func shipped(t *testing.T, source string, files map[string]string) string {
	t.Helper()
	project := &config.Project{File: filepath.Join(written(t, files), source, "fleet.yaml")}
	project.App = config.App{Source: ".", Secrets: "conf/keys", Shared: []string{"uploads"}, Scratch: []string{"tmp/incoming"}}
	return strings.Join(filesOf(t, project), " ")
}

func filesOf(t *testing.T, project *config.Project) []string {
	t.Helper()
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
	return slices.Sorted(slices.Values(names))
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

func TestOwnRulesHaveTheLastWord(t *testing.T) {
	got := shipped(t, ".", map[string]string{
		".primetimeignore": "!web/dist\n*.key\n!seed.sql.gz\n", "web/.gitignore": "dist\n*.map\n!site.key\n",
		"web/dist/app.js.map": "", "web/app.map": "", "web/site.key": "",
		"shop.sql.gz": "", "shop.sql.zst": "", "seed.sql.gz": "", "schema.sql": "", "db/cities.sql.gz": "",
	})
	if want := ".primetimeignore db/cities.sql.gz schema.sql seed.sql.gz tmp/incoming uploads web/.gitignore web/dist/app.js.map"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAskingForAFolderOverrulesGitOnlyIfGitIgnoresIt(t *testing.T) {
	got := shipped(t, ".", map[string]string{
		".primetimeignore": "/*\n!/src\n!dist/**\n!out\n", ".gitignore": "dist/\nout/*\n*.key\n",
		"src/app.py": "", "src/site.key": "", "dist/js/app.js": "", "out/app.css": "", "notes": "",
	})
	if want := "dist/js/app.js out/app.css src/app.py tmp/incoming uploads"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestIgnoringAgreesWithGit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 100 {
		files := map[string]string{}
		for _, folder := range []string{"", "a/", "a/b/", "b/", "b/a/", "a/b/a/"} {
			for _, name := range []string{"x.py", "y.key", "{x}", "z "} {
				files[folder+name] = ""
			}
		}
		for range 6 {
			line := pick("", "", "!") + pick("", "", "", "/", "**/", "a/", "a/**/", "*/") +
				pick("*", "**", "a", "b", "*.py", "?.key", "[!x].*", "{x}", "{a,b}", `z\ `, "b/*", "a/**") + pick("", "", "", "/", "  ")
			files[pick("", "", "a/")+".gitignore"] += line + "\n"
		}
		dir := written(t, files)
		git := exec.Command("sh", "-c", "git init -q --template= && git ls-files -z --others --exclude-per-directory=.gitignore")
		git.Dir = dir
		listed, err := git.Output()
		if err != nil {
			t.Fatal(err)
		}
		want := slices.Sorted(strings.FieldsFuncSeq(string(listed), func(r rune) bool { return r == 0 }))
		if got := filesOf(t, &config.Project{File: filepath.Join(dir, "fleet.yaml"), App: config.App{Source: "."}}); !slices.Equal(got, want) {
			t.Fatalf("with %q, and %q in a/\ngot  %q\nwant %q", files[".gitignore"], files["a/.gitignore"], got, want)
		}
	}
}
