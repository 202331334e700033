package config

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/shell"
)

// Runtime names an app server whose command and settings are built in.
type Runtime string

// The built-in runtimes.
const (
	Puma      Runtime = "puma"
	Passenger Runtime = "passenger"
	Gunicorn  Runtime = "gunicorn"
	PHP       Runtime = "php-fpm"
)

// UnmarshalText accepts the built-in runtimes.
func (r *Runtime) UnmarshalText(text []byte) error { return oneOf(r, text, append(r.choices(), "")...) }

func (Runtime) choices() []Runtime { return []Runtime{Puma, Passenger, Gunicorn, PHP} }

var wsgiEntry = regexp.MustCompile(`^[\w.]+(:[\w.]+(\(\))?)?$`)

// runtime fills in what the config leaves unsaid, so that nothing later needs to know about presets.
func (c *checker) runtime() {
	app := &c.project.App
	source := os.DirFS(c.project.Path(app.Source))
	var web string
	env := map[string]string{}
	switch app.Runtime {
	case Puma:
		app.Concurrency = cmp.Or(app.Concurrency, 5)
		// Not the app's config/puma.rb: the port and pid file that it names would clash between releases.
		web = fmt.Sprintf(`grep -qs puma Gemfile && set -- bundle exec; exec "$@" puma --config - --workers 0 --threads %d:%[1]d --bind tcp://127.0.0.1:$PORT config.ru`, app.Concurrency)
		env["RAILS_MAX_THREADS"] = fmt.Sprint(app.Concurrency)
	case Passenger:
		app.Concurrency = cmp.Or(app.Concurrency, 2)
		web = fmt.Sprintf(`exec passenger start --engine builtin --address 127.0.0.1 --port $PORT --environment "$RACK_ENV" --max-pool-size %d --min-instances %[1]d `+
			`--pid-file /tmp/passenger.$PORT.pid --log-file /tmp/passenger.$PORT.log --disable-security-update-check --disable-anonymous-telemetry`, app.Concurrency)
	case Gunicorn:
		app.Concurrency, app.Entry = cmp.Or(app.Concurrency, 4), cmp.Or(app.Entry, FindWSGI(source))
		if !wsgiEntry.MatchString(app.Entry) && app.Web == "" {
			c.fail("app.entry", "must name the WSGI application, because there is not exactly one wsgi.py; write it like mysite.wsgi:application")
		}
		web = fmt.Sprintf(`exec python3 -m gunicorn --workers 1 --threads %d --timeout 0 --bind 127.0.0.1:$PORT %s`, app.Concurrency, shell.Join(app.Entry))
	case PHP:
		app.Concurrency = cmp.Or(app.Concurrency, 8)
		if app.Public == "" {
			app.Public = "."
			if _, err := fs.Stat(source, "public"); err == nil {
				app.Public = "public"
			}
		}
		web = "exec " + shell.Join(nodeapi.Program, "php", app.Public, fmt.Sprint(app.Concurrency), fmt.Sprint(uint64(app.MaxUpload)))
	default:
		return
	}
	if app.Runtime == Puma || app.Runtime == Passenger {
		stage := cmp.Or(app.Env["RAILS_ENV"], app.Env["RACK_ENV"], "production")
		env["RAILS_ENV"], env["RACK_ENV"], env["RAILS_LOG_TO_STDOUT"] = stage, stage, "1"
	}
	app.Web, app.Packages = cmp.Or(app.Web, web), append(app.Packages, string(app.Runtime))
	for name, value := range env {
		_, inEnv := app.Env[name]
		if _, inSecrets := c.project.Secrets[name]; !inEnv && !inSecrets {
			if app.Env == nil {
				app.Env = map[string]string{}
			}
			app.Env[name] = value
		}
	}
}

// FindWSGI returns the module of a Python app's only wsgi.py, or "".
func FindWSGI(source fs.FS) string {
	top, _ := fs.Glob(source, "wsgi.py")
	nested, _ := fs.Glob(source, "*/wsgi.py")
	if found := append(top, nested...); len(found) == 1 {
		return strings.ReplaceAll(strings.TrimSuffix(found[0], path.Ext(found[0])), "/", ".")
	}
	return ""
}
