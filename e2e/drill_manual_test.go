//go:build drills

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// script makes lines of the manual into a command, with every question answered yes.
func (f *fleet) script(lines string) *exec.Cmd {
	cmd := f.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", `primetime() { "$PRIMETIME" --yes "$@"; }` + "\n" + lines}
	cmd.Env = append(cmd.Env, "PRIMETIME="+binary)
	return cmd
}

func (f *fleet) runScript(lines string) result {
	f.t.Helper()
	began := time.Now()
	r := f.finish(f.script(lines))
	if f.t.Logf("%.0fs for %.60q", time.Since(began).Seconds(), lines); r.code != 0 {
		f.t.Fatalf("%s\nexited %d:\n%s%s", lines, r.code, r.stdout, r.stderr)
	}
	return r
}

// codeBlocks returns the language and the text of each.
func codeBlocks(page string) (blocks [][2]string) {
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, [2]string{match[1], match[2]})
	}
	return blocks
}

// TestDrillReadme runs the README's config and commands, on the sample shop under the file names that it uses.
// TestDrillInstall has its `make` commands.
func TestDrillReadme(t *testing.T) {
	blocks := codeBlocks(string(must(os.ReadFile("../README.md"))))
	equal(t, "the README's blocks", len(blocks), 3)
	f := newProject(t, "shop", "../examples/shop")
	f.runScript(`rm primetime.yaml; echo 'web: python3 web.py' >Procfile; primetime init; cp web.py server.py; touch .env remind.py
		echo 'import os; os.execvp("python3", ["python3", "tasks.py", "migrate"])' >migrate.py
		echo 'CREATE TABLE old (id INT PRIMARY KEY); INSERT INTO old VALUES (7);' | gzip >shop.sql.gz`)
	f.write("primetime.yaml", blocks[1][1])
	for line := range strings.Lines(blocks[2][1]) {
		switch words(line)[1] {
		case "dashboard":
			t.Run("dashboard", func(t *testing.T) {
				inScene := *f
				inScene.t = t
				address, _ := inScene.serveDashboard()
				contains(t, (&visitor{t, address, http.DefaultClient}).get("").body, "shop: live")
			})
			continue
		case "deploy":
			f.write("public/new.css", "")
		}
		f.runScript(regexp.MustCompile(`\d{8}-\d{6}`).ReplaceAllString(line, "[0-9]*"))
		f.rememberID()
	}
	equal(t, "what was imported, after down and up", f.sql("SELECT id FROM old"), "7")
}
