//go:build drills

package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestDrillKills picks new points each time. SEED repeats a run's choice.
func TestDrillKills(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	if err != nil {
		seed = uint64(time.Now().Unix())
	}
	runCrashes(t, seed, 20)
}

func TestDrillDeploysOnOneNode(t *testing.T)  { deployUnderLoad(t, 1, 10, "") }
func TestDrillDeploysOnSixNodes(t *testing.T) { deployUnderLoad(t, 6, 10, "") }

func TestDrillBadReleases(t *testing.T) {
	f := newProbe(t, "ship", releaseSettings)
	f.edit("first")
	f.up()
	f.edit("good")
	f.run("deploy", "--version", "1.0", "--all-at-once")
	traffic := f.startLoad(0.2)
	f.failsToDeploy("deaf", "", "", "ship-web-1", "nothing answers on 127.0.0.1:$PORT")
	f.failsToDeploy("hangs", "", "", "fails a page that the old release serves")
	f.failsToDeploy("bad-worker", "", "", "the worker keeps crashing", "the worker is on strike")
	f.failsToDeploy("fine", "  build: echo no compiler >&2; false\n", "", "release: build", "app.build failed", "no compiler")
	f.failsToDeploy("fine", "", "before: 'echo not today; exit 3'", "ship-web-1: run deploy.before", "exit status 3", "not today")
	f.failsToDeploy("fine", "", "local_after: 'echo $RELEASE in $PWD; false'", "run deploy.local_after", "1.0.0.1 in "+f.dir)

	f.sh("web-3", "cd /srv/app && cp -a releases /tmp/copy && mount -t tmpfs -o size=1m full releases && cp -a /tmp/copy/. releases")
	f.write("large", strings.Repeat("x", 2<<20))
	f.failsToDeploy("fine", "", "", "ship-web-3: receive release", "no space left on device")
	f.sh("web-3", "umount --lazy /srv/app/releases")
	check(t, os.Remove(f.path("large")))
	traffic.endWithoutFailure(t)

	traffic = f.startLoad(0.2)
	f.failsToDeploy("errors-on-ship-web-2", "", "smoke: [], batch: 1", "look for errors", "most of all on ship-web-2", "the checkout is on fire")
	traffic.end()
}

func TestDrillABlockedProcess(t *testing.T) {
	_, normal, blocked := blockedProcess(t, 30)
	usual, during := normal[len(normal)*99/100], blocked[len(blocked)*99/100]
	t.Logf("p99 is %s over %d requests, and %s over %d with one of four processes blocked", usual, len(normal), during, len(blocked))
	if during > 2*usual {
		t.Error("it more than doubled")
	}
}

const rackApp = `run ->(env) { [200, {}, ["#{env["SERVER_SOFTWARE"]} #{ENV["RELEASE"]}"]] }`

func TestDrillPassenger(t *testing.T) {
	f := newProject(t, "rack", "")
	f.write("config.ru", rackApp)
	f.write("primetime.yaml", "name: rack\napp: {runtime: passenger}\n"+smallest)
	f.up()
	f.run("deploy", "--version", "2.0", "--all-at-once")
	contains(t, f.visitor().get("/").body, "Phusion_Passenger", " 2.0")
	f.down()
}

const goApp = `package main

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
)

func main() {
	panic(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, runtime.Version()) })))
}
`

// TestDrillInit runs what `init` writes for each language. None of the apps needs a package registry.
func TestDrillInit(t *testing.T) {
	example := func(name string) map[string]string {
		files, folder := map[string]string{".env": "SECRET_KEY=drill\nSECRET_KEY_BASE=drill\n"}, os.DirFS("../examples/"+name)
		check(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && name != "primetime.yaml" && name != ".env" {
				files[name] = strings.Replace(string(must(fs.ReadFile(folder, name))), "ALLOWED_HOSTS = [", `ALLOWED_HOSTS = ["localhost", `, 1)
			}
			return err
		}))
		return files
	}
	for name, app := range map[string]struct {
		files map[string]string
		want  string
	}{
		"Django": {example("django"), "Guestbook"},
		"Rack":   {map[string]string{"config.ru": rackApp}, "puma"},
		"PHP":    {map[string]string{"index.php": `<?php echo new mysqli(getenv("DB_HOST"), getenv("DB_USER"), getenv("DB_PASSWORD"))->server_info;`}, "MariaDB"},
		"Go":     {map[string]string{"go.mod": "module app\n\ngo 1.22\n", "main.go": goApp}, "go1.24"},
		"Node": {map[string]string{
			"package.json": `{"scripts": {"start": "node app.js"}}`,
			"app.js":       `require("http").createServer((_, reply) => reply.end(process.env.NODE_ENV)).listen(process.env.PORT)`,
		}, "production"},
	} {
		t.Run(name, func(t *testing.T) { initAndServe(t, app.files, app.want) })
	}
}

// TestDrillALanguageVersionThatDebianLacks follows docs/apps.md, with this machine's Go for the vendor's archive.
func TestDrillALanguageVersionThatDebianLacks(t *testing.T) {
	f := newProject(t, "newer", "")
	f.write("go.mod", "module app\n\ngo 1.27\n")
	f.write("main.go", goApp)
	f.write(".primetimeignore", "go.tar\n")
	root := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	check(t, exec.Command("tar", "-chf", f.path("go.tar"), "--exclude=testdata", "--exclude=src/cmd", "-C", root, "bin", "pkg", "src", "lib", "go.env", "VERSION").Run())
	f.write("primetime.yaml", `name: newer
app:
  setup: mkdir /opt/go && tar -xf go.tar -C /opt/go
  env: {PATH: "/opt/go/bin:/usr/local/bin:/usr/bin:/usr/sbin"}
  build: go build -o server .
  web: ./server
`+smallest)
	f.up()
	equal(t, "the version", f.visitor().get("/").body, runtime.Version())
	equal(t, "the release", f.run("run", "--", "ls"), "go.mod\nmain.go\nserver\n")
}

// TestDrillANewerNode follows docs/apps.md too, with this machine's node.
func TestDrillANewerNode(t *testing.T) {
	f := newProject(t, "node", "")
	f.write("server.js", `require("node:http").createServer((_, reply) => reply.end(process.version + "\n")).listen(process.env.PORT)`)
	f.write(".primetimeignore", "node.tar.gz\n")
	program := strings.TrimSpace(string(must(exec.Command("node", "--print", "process.execPath").Output())))
	check(t, exec.Command("tar", "-czf", f.path("node.tar.gz"), "--transform=s,^,node/bin/,", "-C", filepath.Dir(program), "node").Run())
	f.write("primetime.yaml", `name: node
app:
  packages: [libatomic1]
  setup: tar -xf node.tar.gz --strip-components=1 -C /usr/local
  web: node server.js
`+smallest)
	f.up()
	equal(t, "the version", f.visitor().get("/").body, string(must(exec.Command(program, "--version").Output())))
}

// TestDrillKillDuringDestruction aims at the moment that random kills rarely hit: the backup is proved, and the
// nodes are going.
func TestDrillKillDuringDestruction(t *testing.T) {
	f := newProbe(t, "last", "database: {nodes: 1}\n")
	f.up()
	f.visitor().post("/order?id=last", nil)
	f.killAtDestruction(5, "down", "--yes")
	f.expect(3, words("up"), "has begun destroying", "--restore")
	backup := must(filepath.Glob(f.path("backups/*.zip")))[0]
	check(t, os.Rename(backup, backup+".moved"))
	f.expect(3, words("down --yes"), "is gone or altered")
	check(t, os.Rename(backup+".moved", backup))
	f.up("--restore", f.down())
	same(t, "orders", f.events("order"), []string{"last"})
}
