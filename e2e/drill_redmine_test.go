//go:build drills

package e2e

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"testing"
	"time"
)

const railsToken = `name="csrf-token" content="([^"]+)"`

// submit fills in a Rails form as a browser does: it fetches the page, and sends its token back.
func (v *visitor) submit(page, action string, form url.Values) reply {
	v.t.Helper()
	form.Set("authenticity_token", find(v.t, railsToken, v.get(page).body))
	return v.post(action, form)
}

const redminePassword = "a long new password"

func openRedmine(t *testing.T) (f *fleet, admin *visitor) {
	f = newProject(t, "redmine", "../examples/redmine")
	f.write(".env", "SECRET_KEY_BASE="+rand.Text()+rand.Text())
	f.up()
	f.expectShape(1, 2, 3)
	admin = f.visitor()
	admin.submit("/login", "/login", url.Values{"username": {"admin"}, "password": {"admin"}})
	admin.submit("/my/password", "/my/password", url.Values{"password": {"admin"}, "new_password": {redminePassword}, "new_password_confirmation": {redminePassword}})
	return f, admin
}

// attach uploads a file as Redmine's forms do, and returns the path that downloads it.
func (v *visitor) attach(content string) string {
	token := find(v.t, railsToken, v.get("/").body)
	answer := v.expect(http.StatusOK, http.MethodPost, "/uploads.js?attachment_id=1&filename=score.txt", content,
		"Content-Type", "application/octet-stream", "X-CSRF-Token", token, "X-Requested-With", "XMLHttpRequest")
	return "/attachments/download/" + find(v.t, `/attachments/(\d+)`, answer.body)
}

func TestDrillRedmine(t *testing.T) {
	const subject = "The kettle whistles flat 🎵"
	f, admin := openRedmine(t)
	admin.submit("/my/account", "/my/account", url.Values{"_method": {"put"}, "user[mail_notification]": {"all"}, "pref[no_self_notified]": {"0"}})
	admin.submit("/projects/new", "/projects", url.Values{"project[name]": {"Launch"}, "project[identifier]": {"launch"}, "project[is_public]": {"0"}})
	stylesheet := find(t, `href="(/assets/application[^"]*\.css)"`, admin.get("/").body)
	contains(t, admin.get(stylesheet).header.Get("Content-Type"), "text/css")

	// Written through one node and read through the other.
	f.run("node", "drain", "web-2")
	created := admin.submit("/projects/launch/issues/new", "/projects/launch/issues", url.Values{"issue[subject]": {subject}, "issue[estimated_hours]": {"1.3333333"}})
	equal(t, "the new ticket", created.url, "/issues/1")
	attachment := admin.attach("the score")
	f.run("node", "undrain", "web-2")
	f.run("node", "drain", "web-1")
	contains(t, admin.get("/issues/1").body, subject)
	eventually(t, 10*time.Second, "the attachment", func() bool {
		r, _ := admin.try(http.MethodGet, attachment, "")
		return r.body == "the score"
	})
	notice := f.awaitMail(30*time.Second, subject)
	equal(t, "the mail's node and recipient", notice.Node+" "+notice.To[0], "redmine-web-1 admin@example.net")

	f.up("--restore", f.down())
	admin = f.visitor()
	equal(t, "a guest is sent to", admin.expect(http.StatusOK, http.MethodGet, "/issues/1", "").url, "/login")
	admin.submit("/login", "/login", url.Values{"username": {"admin"}, "password": {redminePassword}})
	contains(t, admin.get("/issues/1").body, subject)
	equal(t, "the attachment", admin.get(attachment).body, "the score")
}
