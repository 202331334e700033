package scaffold

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/primetime-cli/primetime/internal/config"
)

func TestEveryDraftIsAValidConfig(t *testing.T) {
	for _, c := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{"Gemfile": "gem 'delayed_job'", "config.ru": "", "config/application.rb": "", "app/assets/a": "", "package.json": "{}", ".env": "A=1"}, "Rails|puma|db:migrate|jobs:work|precompile|map[A:1]"},
		{map[string]string{"manage.py": "", "site1/wsgi.py": "", "site1/settings.py": "STATIC_ROOT", "requirements.txt": ""}, "Django|gunicorn|site1.wsgi|pip install|collectstatic"},
		{map[string]string{"composer.json": "", "public/index.php": "", "Procfile": "web: heroku-php-apache2 public/"}, "PHP|primetime-node php public|composer install"},
		{map[string]string{"package.json": `{"scripts": {"start": "next start", "build": "next build"}, "dependencies": {"next": "1"}}`, "package-lock.json": ""}, "Node|next start|npm ci|npm run build"},
		{map[string]string{"go.mod": "", "cmd/shop/main.go": ""}, "Go|go build -o bin/server ./cmd/shop"},
		{map[string]string{"Procfile": "\uFEFFweb: [ -f x ] && ./a: \"b\" #c\r\nrelease: ./migrate\r\nclock: x"}, `Procfile|[ -f x ] && ./a: "b" #c |./migrate`},
	} {
		source, dir := fstest.MapFS{}, t.TempDir()
		for name, content := range c.files {
			source[name] = &fstest.MapFile{Data: []byte(content)}
		}
		draft, err := For(source, "2nd Shop!")
		if err != nil {
			t.Fatal(err)
		}
		source["primetime.yaml"] = &fstest.MapFile{Data: draft.Render()}
		if err := os.CopyFS(dir, source); err != nil {
			t.Fatal(err)
		}
		project, err := config.Load(dir + "/primetime.yaml")
		if err != nil {
			t.Fatalf("%v\n%s", err, draft.Render())
		}
		got := fmt.Sprintln(draft.Kind, project.Name, project.App, project.Secrets)
		for part := range strings.SplitSeq(c.want+"|app-2nd-shop", "|") {
			if !strings.Contains(got, part) {
				t.Errorf("want %q in %s", part, got)
			}
		}
	}
}

func TestAFolderWithNoAppGetsAdvice(t *testing.T) {
	if _, err := For(fstest.MapFS{}, "x"); err == nil || !strings.Contains(err.Error(), "add a Procfile") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherNodeInNvmrcIsNamed(t *testing.T) {
	for pinned, want := range map[string]int{"v26.1.0\r\n": 1, "lts/*\n": 1, "20\n": 0, "v20.11.0": 0} {
		d, err := For(fstest.MapFS{"package.json": {Data: []byte("{}")}, ".nvmrc": {Data: []byte(pinned)}}, "x")
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Count(strings.Join(d.Warnings, "\n"), ".nvmrc asks for Node.js"); got != want {
			t.Errorf("%q: got %q", pinned, d.Warnings)
		}
	}
}

func TestWhatTheConfigCannotProvideIsNamed(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"Gemfile", `gem "pg"`, "PostgreSQL"},
		{"Gemfile", `gem "mysql2"; gem "gpgme"`, ""},
		{"Procfile", "web: a\r\nclock: b\r\n", "clock process is left out"},
		{"Procfile", "web: a\n# clock: b\nworker: c\n", ""},
		{"package.json", `{"engines": {"node": ">=22"}}`, "Node.js >=22"},
		{"package.json", `{"engines": {"node": "^18.17 || 20.x"}}`, ""},
	} {
		d, err := For(fstest.MapFS{"Procfile": {Data: []byte("web: a")}, c.file: {Data: []byte(c.content)}}, "x")
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(d.Warnings, "\n"); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s with %q: got %q, want %q", c.file, c.content, got, c.want)
		}
	}
}
