package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const minimal = "name: shop\napp:\n  web: serve\n"

const full = `name: shop
domain: Shop.Example.com
provider: {kind: Local, forward: ["api.example.com:443", "relay.test:25=127.0.0.1:2525"]}
app:
  packages: [python3, g++]
  web: bin/server --port $PORT
  worker: bin/jobs --queue $QUEUE
  pending_jobs: bin/jobs --count $QUEUE
  move_jobs: bin/jobs --move $FROM $TO
  shared: [./uploads/]
  max_upload: 1 GiB
  env: {ZIP: 01234, ON: no, VERSION: 1.10}
  secrets: .env
web: &pool {nodes: 5}
database: {<<: *pool, size: 2CPU-4GB}
cache: {pages: ["/", "/events/*"], ttl: 1m30s}
cron:
  - {name: reminders, schedule: "*/5 * * * *", run: bin/remind}
mail: {provider: sendgrid, from: "The Shop <shop@example.com>"}
waiting_room: {paths: ["/checkout*"], rate: 600/m}
cdn: {provider: cloudflare}
event:
  timezone: America/Chicago
  schedule:
    - {at: "2027-03-05 17:00", scale: 20}
`

func load(t *testing.T, text, dotenv string) (*Project, error) {
	t.Helper()
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/primetime.yaml", []byte(text), 0o600), os.WriteFile(dir+"/.env", []byte(dotenv), 0o600)); err != nil {
		t.Fatal(err)
	}
	return Load(filepath.Join(dir, "primetime.yaml"))
}

func TestValuesAreReadAsWritten(t *testing.T) {
	p, err := load(t, full, "KEY=1\nDATABASE_URL=mysql://old-host")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(p.Domain, p.App.Shared, p.App.Env, p.App.MaxUpload, p.Database, p.Balancer.Nodes, p.Cache.TTL.D(), p.Sender(), p.Secrets, len(p.Warnings))
	if want := "shop.example.com [uploads] map[ON:no VERSION:1.10 ZIP:01234] 1073741824 {5 2cpu-4gb false [] []} 1 1m30s shop@example.com map[KEY:1] 2\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	stored, _ := json.Marshal(p.Config)
	var reread Config
	if err := json.Unmarshal(stored, &reread); err != nil || !reflect.DeepEqual(reread, p.Config) {
		t.Errorf("a stored config reads back as %+v (%v)", reread, err)
	}
}

func TestAMissingSetupArchiveIsNamed(t *testing.T) {
	for setup, missing := range map[string]string{
		"mkdir /opt/go && tar -xf go.tar -C /opt/go": "go.tar",
		"sh bin/setup.sh":                              "bin/setup.sh",
		"./setup.sh; echo done":                        "setup.sh",
		`tar -C /opt -xzf "./node.tar.gz"`:             "node.tar.gz",
		"tar -xf node*.tar.gz":                         "",
		"sh -c 'curl -o a.sh https://a.test; sh a.sh'": "",
		"sh primetime.yaml":                            "",
		"tar -xf /var/cache/a.tar":                     "",
		"curl -O https://a.test/a.tar && tar xf a.tar": "",
	} {
		p, err := load(t, minimal+"  secrets: .env\n  setup: "+setup, "")
		if err != nil {
			t.Fatal(err)
		}
		if warned := fmt.Sprint(p.Warnings); (len(p.Warnings) > 0) != (missing != "") || !strings.Contains(warned, missing) {
			t.Errorf("%s: %s", setup, warned)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const dotenv = "A=1\nB=\"two\nlines\"\n"
	clean, _ := load(t, full, dotenv)
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for name, save := range map[string]func(string) string{
		"CRLF":        func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":         func(text string) string { return "\uFEFF" + text },
		"UTF-16":      utf16,
		"blank lines": func(text string) string { return "\n\n" + text + "\n  \n" },
		"no last eol": strings.TrimSpace,
	} {
		if p, err := load(t, save(full), save(dotenv)); err != nil || !reflect.DeepEqual(p.Config, clean.Config) || !maps.Equal(p.Secrets, clean.Secrets) {
			t.Errorf("%s gives another result (%v)", name, err)
		}
	}
}

func TestProblemsNameLineKeyAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"":                             ":1: is empty",
		"name: shop\napp:\n\tweb: x":   "indent with spaces",
		"Name: shop\napp: {web: x}":    `:1: Name: unknown key; did you mean "name"?`,
		"name: My Shop\napp: {web: x}": ":1: name: \"My Shop\" cannot start a hostname",
		"name: shop\n":                 "app.web: is required",
		minimal + "worker: x":          ":4: worker: unknown key here; did you mean app.worker?",
		minimal + "db: {nodes: 3}":     "choose from: name, requires",
		minimal + "  pending-jobs: x":  `did you mean "pending_jobs"?`,
		minimal + "  worker: \"open\r\ncache: {pages: [\"/\"]}\r\n":                 "close the quote that opens on line 4",
		minimal + "  shared: [a\ncron: []\n":                                        "close the bracket",
		minimal + "  worker: \"open\n\ncron: []\n":                                  "quoted scalar that begins on line 4",
		minimal + "  web: again":                                                    ":4: app.web: already set on line 3",
		minimal + "  worker: run ${QUEUE}":                                          "app.pending_jobs: is required",
		minimal + "  packages: nginx":                                               "expected a list",
		minimal + "  packages: [a b]":                                               "app.packages[0]",
		minimal + "  shared: [../x]":                                                "outside the release",
		minimal + "  shared: [a]\n  scratch: [a/b]":                                 `:5: app.scratch[0]: "a/b" overlaps "a"`,
		minimal + "  env: {PORT: 80}":                                               "is set by Primetime",
		minimal + "  env: {A: !secret x}":                                           "quotes",
		minimal + "  health: \"/up'\\n  evil\"":                                     "not a URL path",
		minimal + "  secrets: missing":                                              "app.secrets",
		minimal + "web: {nodes: 2.5}":                                               "not a whole number",
		minimal + "web: {nodes: 501}":                                               "use 1 to 500",
		minimal + "database: {nodes: 2}":                                            "odd number",
		minimal + "database: {shards: [{name: east, nodes: 4}]}":                    "database.shards[0].nodes: 4 nodes cannot",
		minimal + "database: {shards: [{name: a}], replicas: [{name: a}]}":          `database.replicas[0].name: "a" is taken`,
		minimal + "database: {external: true}":                                      "needs DATABASE_URL",
		minimal + "  env: {REDIS_URL: x}\nredis: {nodes: 1}":                        "is set by Primetime",
		minimal + "redis: {nodes: 2}":                                               "runs on one node",
		minimal + "backups: {to: backups}":                                          "a lasting folder on the database nodes",
		minimal + "uploads: {bucket: photos}":                                       "needs AWS_ACCESS_KEY_ID",
		minimal + "s3: {endpoint: example.com}":                                     "is not a store's address",
		minimal + "domain: https://shop.example":                                    "no scheme",
		minimal + "waiting_room: {paths: [/a], rate: 9000/s}":                       "from 1/h to 2000/s",
		minimal + "waiting_room: {rate: 1/s}":                                       "list the paths to guard",
		minimal + "waiting_room: {paths: [/a], rate: 1/s, opens: 2027-03-05 17:00}": "add event.timezone",
		minimal + "waiting_room: {paths: [/a], rate: 1/s, opens: 2027-03-14 02:30}\nevent: {timezone: America/New_York}": "when the clocks change",
		minimal + "waiting_room: {paths: [/a], rate: 1/s, opens: 2027-11-07 01:30}\nevent: {timezone: America/New_York}": "when the clocks change",
		minimal + "cache: {ignore_cookies: ['a|.*']}":                                                                    "is not a name",
		minimal + "trusted_proxies: [10.0.0/8]":                                                                          "not an address or a range",
		minimal + "aliases: [www.shop.example]":                                                                          "set domain",
		minimal + "domain: a.example\ntls: {certificate: .env, key: .env}":                                               "all as PEM",
		minimal + "domain: a.example\ntls: {acme: {email: ops}}":                                                         "like ops@example.com",
		minimal + "cdn: {provider: cloudflare, api: 'http://a.example'}":                                                 "not an https:// address",
		minimal + "cache: {ttl: 10}":                                                                                     "with a unit",
		minimal + `cache: {pages: ['/"; evil']}`:                                                                         "is not a path",
		minimal + "provider: {kind: locl}":                                                                               `did you mean "local"?`,
		minimal + "mail: {provider: ses}":                                                                                "needs a region",
		minimal + "mail: {from: \"a@b\\nBcc: c@d\"}":                                                                     "not one mail address",
		minimal + "event: {timezone: CST}":                                                                               "not a time zone",
		minimal + "requires: '>= 9'\nnovelty: 1":                                                                         ":4: requires: this config needs Primetime >= 9",
		minimal + "services: [{name: web, paths: [/x]}]":                                                                 "is taken",
		minimal + "services: [{name: api}]":                                                                              "services[0].paths: is required",
		"name: shop\napp: {runtime: gunicorn}":                                                                           "app.entry: must name the WSGI application",
		"name: shop\napp: {runtime: pumma}":                                                                              `did you mean "puma"?`,
		"name:\u00a0shop\napp:\n  web: x":                                                                                "no-break space",
		minimal + "event: {timezone: America/New_York, schedule: [{at: 2027-11-07 01:30, down: true}]}":                  `write "2027-11-07 01:30 -04:00" or "2027-11-07 01:30 -05:00"`,
		minimal + "event: {timezone: UTC, schedule: [{at: 03/05/2027 17:00, scale: 2}]}":                                 "is not a time",
		minimal + "event: {timezone: UTC, schedule: [{at: 2027-03-05 17:00, scale: 2}, {at: '2027-03-05T18:00+01:00', scale: 3}]}": "the same time",
		minimal + "event: {autoscale: {min: 4, max: 2}}":                                          "event.autoscale.max",
		minimal + "event: {backup_to: /mnt/disk}":                                                 "not a place in a bucket",
		minimal + "alerts: {webhook_secret: 'https://a.example/x'}":                               "is not a variable's name",
		minimal + "rehearsal: {journeys: [{steps: [{submit: /buy}]}]}":                            "start with a get",
		minimal + "rehearsal: {journeys: [{steps: [{get: 'https://a.example/'}]}]}":               "not a URL path",
		minimal + "  secrets: .env\nrehearsal: {secrets: ./.env}":                                 "is the app's own file",
		minimal + "---\nname: other":                                                              "second YAML document",
		minimal + "event: {schedule: [{at: \"2027-11-07 01:30\", down: true}]}":                   "event.timezone: is required",
		minimal + "mail: {provider: sendgrid}\nprovider: {forward: [\"smtp.sendgrid.net:2525\"]}": "set SMTP_PASSWORD",
		minimal + strings.Repeat("#", 2<<20):                                                      "over the limit of 1.0 MiB",
	} {
		_, err := load(t, text, "")
		if problems, _ := errors.AsType[Problems](err); len(problems) != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q\n got: %v\nwant one problem with: %s", text, err, want)
		}
	}
}

func TestAliasesCannotMultiplyWithoutBound(t *testing.T) {
	text := "name: shop\nweb: &a0 {nodes: 1}\nx:\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("  - &a%d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i, i-1)
	}
	began := time.Now()
	if _, err := load(t, text+"database: *a29\n", ""); err == nil || !strings.Contains(err.Error(), "aliases") || time.Since(began) > time.Minute {
		t.Errorf("got %v", err)
	}
}

func TestRelayPresets(t *testing.T) {
	for mail, want := range map[Mail]Relay{
		{Provider: SendGrid}:                          {"smtp.sendgrid.net", 2525, "apikey", "pw"},
		{Provider: Mailgun, Region: "EU", User: "me"}: {"smtp.eu.mailgun.org", 2525, "me", "pw"},
		{Provider: SES, Region: "us-east-1"}:          {"email-smtp.us-east-1.amazonaws.com", 2587, "", "pw"},
		{Provider: Postmark}:                          {"smtp.postmarkapp.com", 2525, "pw", "pw"},
		{Host: "mail.example.com", User: "me"}:        {"mail.example.com", 587, "me", "pw"},
	} {
		if got, _ := (&Config{Mail: mail}).Relay(map[string]string{"SMTP_PASSWORD": "pw"}); got != want {
			t.Errorf("%+v: got %+v, want %+v", mail, got, want)
		}
	}
}

func TestDotenv(t *testing.T) {
	for text, want := range map[string]string{
		`A=a$b${c}`: `a$b${c}`, `A=x#y`: `x#y`, `A=x # y`: `x`, `A= # y`: ``, `A=#x`: `#x`, `export A = 'x # y' # z`: `x # y`, `A=C:\new`: `C:\new`,
		`A="a\nb\"\\\$\d"`: "a\nb\"\\$\\d", `A='a\nb'`: `a\nb`, `A='it'\''s'`: `it's`, `A=a=b==`: `a=b==`, "A=1\nA=1": `1`, `A=it's`: `it's`,
	} {
		if got, problems := parseDotenv(".env", []byte(text)); len(problems) > 0 || got["A"] != want {
			t.Errorf("%s: got %q %v, want %q", text, got["A"], problems, want)
		}
	}
	for text, want := range map[string]string{
		"B=\"1\n2\"\nhunter2": ".env:3: is not NAME=value", "A=\"hunter2": "never closed", "A=\"hunter2\nB=\"x\"": "not closed on this line",
		`A="hunter2"x`:   "follows its closing quote",
		"A=hunter2\nA=2": ".env:2: A: has another value on line 1", "A=hunter2\xe9": "not UTF-8",
	} {
		if _, problems := parseDotenv(".env", []byte(text)); !strings.Contains(problems.Error(), want) || strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("%q: got %q, want %q and no value", text, problems, want)
		}
	}
}

func TestAnyQuotedValueSurvivesDotenv(t *testing.T) {
	pieces := []string{"a", " ", "\t", "'", `"`, `\`, "n", "$", "#", "%", "\n", "=", "é", "export "}
	random := rand.New(rand.NewPCG(2, 2))
	want, text := map[string]string{}, ""
	for i := range 1000 {
		name, value := fmt.Sprint("V", i), ""
		for range random.IntN(8) {
			value += pieces[random.IntN(len(pieces))]
		}
		if want[name] = value; i%2 == 0 {
			text += name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + "\"\n"
		} else {
			text += name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'\n"
		}
	}
	if got, problems := parseDotenv(".env", []byte(text)); len(problems) > 0 || !maps.Equal(got, want) {
		t.Errorf("values changed; problems: %v", problems)
	}
}
