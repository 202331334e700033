package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
)

// newExample runs an example as it stands, with one database node to save time.
func newExample(t *testing.T, folder, name, secrets string) *fleet {
	f := newProject(t, name, "../examples/"+folder)
	f.write(".env", secrets)
	f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+"database: {nodes: 1}\ndeploy: {canary: 1ms}\n")
	f.up()
	return f
}

func find(t *testing.T, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in:\n%.1500s", pattern, text)
	}
	return match[1]
}

// multipart encodes name, value pairs. The last is a file.
func multipart(file string, fields ...string) (body, contentType string) {
	for i := 0; i < len(fields); i += 2 {
		name := fmt.Sprintf("name=%q", fields[i])
		if i == len(fields)-2 {
			name += fmt.Sprintf("; filename=%q", file)
		}
		body += "--edge\r\nContent-Disposition: form-data; " + name + "\r\n\r\n" + fields[i+1] + "\r\n"
	}
	return body + "--edge--\r\n", "multipart/form-data; boundary=edge"
}

func TestWordPress(t *testing.T) {
	f := newExample(t, "wordpress", "blog", "ADMIN_PASSWORD='pa$$ w0rd'\nSALT="+rand.Text())
	v := f.visitor()
	contains(t, v.get("/").body, "Opening night", "Hello world!")
	v.get("/wp-login.php")
	v.post("/wp-login.php", url.Values{"log": {"admin"}, "pwd": {"pa$$ w0rd"}, "redirect_to": {f.url + "/wp-admin/profile.php"}})
	nonce := v.get("/wp-admin/admin-ajax.php?action=rest-nonce").body
	v.expect(http.StatusCreated, http.MethodPost, "/?rest_route=/wp/v2/posts", `{"title": "Curtain up", "status": "publish"}`, "Content-Type", "application/json", "X-WP-Nonce", nonce)
	v.expect(http.StatusCreated, http.MethodPost, "/?rest_route=/wp/v2/media", "the programme", "Content-Type", "text/plain", "Content-Disposition", "attachment; filename=programme.txt", "X-WP-Nonce", nonce)

	f.write("public/hello.php", `<?php echo "hello from ", getenv("RELEASE"), " with ", ini_get("opcache.memory_consumption"), " and ", ini_get("opcache.max_accelerated_files");`)
	f.run("db", "export", "public/blog.sql.gz")
	f.write("public/blog.sql.zip", "as phpMyAdmin packs it")
	// The user's own setting wins, and a PHP that is slow to start is waited for, although nginx could answer the health check.
	f.write("public/well.txt", "well")
	f.write("primetime.yaml", strings.Replace(string(must(os.ReadFile(f.path("primetime.yaml")))), "\napp:\n", "\napp:\n  health: /well.txt\n", 1))
	f.run("exec", "web", "--", `echo opcache.max_accelerated_files=7000 >$(echo /etc/php/*/fpm/conf.d)/99-mine.ini
		printf '#!/bin/sh\nsleep 1; exec %s "$@"\n' /usr/sbin/php-fpm* >/tmp/slow; install /tmp/slow /usr/sbin/php-fpm99`)
	f.run("deploy", "--version", "2.0")
	v.expect(http.StatusNotFound, http.MethodGet, "/blog.sql.gz", "")
	v.expect(http.StatusNotFound, http.MethodGet, "/blog.sql.zip", "")
	equal(t, "the new script", v.get("/hello.php").body, "hello from 2.0 with 256 and 7000")
	contains(t, f.visitor().get("/").body, "Curtain up")
	contains(t, f.run("exec", "web", "--", "find /srv/app/current/public/wp-content/uploads/ -type f"), "programme.txt")

	f.run("exec", "web", "--", `echo '<?php echo "ran";' >/srv/app/current/public/wp-content/uploads/evil.php`)
	v.expect(http.StatusNotFound, http.MethodGet, "/wp-content/uploads/evil.php", "")
	if r, _ := v.try(http.MethodGet, "/wp-config.php", ""); strings.Contains(r.body, "getenv") {
		t.Error("PHP source was served")
	}
	f.run("run", "--", "php public/wp-cron.php")
}

// initAndServe has `init` write the config for some files, and checks that the fleet then says something.
func initAndServe(t *testing.T, files map[string]string, want string) *fleet {
	f := newProject(t, "my-app-s", "")
	for name, content := range files {
		f.write(name, content)
	}
	f.run("init")
	f.write("primetime.yaml", strings.Replace(string(must(os.ReadFile(f.path("primetime.yaml")))), "web: {nodes: 3}\n", smallest, 1))
	f.up()
	contains(t, f.visitor().get("/").body, want)
	return f
}

func TestInitFromAProcfile(t *testing.T) {
	f := initAndServe(t, map[string]string{"Procfile": "web: python -m http.server $PORT\r\n", "tool.py": "", "index.html": "it works"}, "it works")
	f.expect(2, words("init"), "is left as it is")
}
