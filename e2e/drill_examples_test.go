//go:build drills

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"
)

func TestDrillRails(t *testing.T) {
	f := newExample(t, "rails", "gallery", "SECRET_KEY_BASE="+rand.Text()+rand.Text())
	v := f.visitor()
	upload := func(content string) {
		body, kind := multipart("photo.jpg", "authenticity_token", find(t, railsToken, v.get("/").body), "wait", "3600", "photo", content)
		v.expect(http.StatusOK, http.MethodPost, "/photos", body, "Content-Type", kind)
	}
	developed := func(id int, content, node, release string) {
		t.Helper()
		query := fmt.Sprintf("SELECT uploaded_on, developed_on, `release`, digest FROM photos WHERE id = %d AND digest IS NOT NULL", id)
		eventually(t, 30*time.Second, "the photo's job", func() bool { return f.sql(query) != "" })
		equal(t, "the photo", f.sql(query), fmt.Sprintf("gallery-web-2\t%s\t%s\t%x", node, release, sha256.Sum256([]byte(content))))
	}
	const makeDue = "UPDATE delayed_jobs SET run_at = '2020-01-01' ORDER BY id LIMIT 1"
	f.run("node", "drain", "web-1")
	for _, content := range []string{"one", "two", "three"} {
		upload(content)
	}
	f.run("node", "undrain", "web-1")

	f.write("public/new.css", "")
	f.run("deploy", "--version", "2.0")
	eventually(t, 30*time.Second, "the new worker", func() bool { return f.try("exec", "web-2", "--", "systemctl is-active primetime-worker").code == 0 })
	f.sql(makeDue)
	developed(1, "one", "gallery-web-2", "2.0")

	// A job that is due as its node leaves runs there; a later one follows its file.
	f.sh("web-2", "systemctl stop primetime-worker")
	f.sql(makeDue)
	f.run("scale", "1")
	developed(2, "two", "gallery-web-2", "2.0")
	f.sql(makeDue)
	developed(3, "three", "gallery-web-1", "2.0")
	contains(t, v.get("/").body, "Photo 3, uploaded to gallery-web-2: developed on gallery-web-1") // the session has held throughout
	equal(t, "photos in storage", f.run("run", "--", "ls storage/ | wc -l"), "3\n")
	contains(t, f.awaitMail(75*time.Second, "Cron job tally").Body, "photos, counted by release")
}

func TestDrillDjango(t *testing.T) {
	f := newExample(t, "django", "guestbook", "SECRET_KEY="+rand.Text())
	v := f.visitor()
	v.expect(http.StatusBadRequest, http.MethodGet, "/", "", "Host", "localhost")
	page := v.get("/").body
	contains(t, v.post("/", url.Values{"csrfmiddlewaretoken": {find(t, `csrfmiddlewaretoken" value="(\w+)`, page)}, "text": {"Break a leg 🎭"}}).body, "Break a leg 🎭")

	const stylesheet = `href="(/static/guestbook\.\w+\.css)"`
	f.write("guestbook/static/guestbook.css", "body { color: teal }")
	f.run("deploy")
	contains(t, v.get(find(t, stylesheet, v.get("/").body)).body, "teal")
	contains(t, v.get(find(t, stylesheet, page)).body, "system-ui")
	f.run("exec", "web", "--", "cd /srv/app/current && echo >>public/static/guestbook.css && rm -f guestbook/__pycache__/__init__*")
	f.run("scale", "3") // a late clone gets the built release from another node, whatever the app has done to it
	contains(t, f.run("run", "--node", "web-3", "--", "cat public/static/guestbook.css"), "teal")
}
