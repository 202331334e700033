package scaffold

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/shell"
)

type folder struct{ fs.FS }

func (f folder) has(pattern string) bool {
	found, _ := fs.Glob(f, pattern)
	return len(found) > 0
}

func (f folder) read(name string) string {
	data, _ := fs.ReadFile(f, name) // a missing file says nothing
	return strings.TrimPrefix(string(data), "\uFEFF")
}

var postgresDriver = regexp.MustCompile(`["']pg["']|psycopg|asyncpg|/lib/pq |/jackc/pgx`)

// For drafts a config for an app's folder. The first language that fits wins, because Ruby, Python and PHP apps
// often have a package.json too. A Procfile then has the last word on commands.
func For(source fs.FS, name string) (*Draft, error) {
	f, d := folder{source}, &Draft{Kind: "Procfile", name: fleetName(name)}
	switch {
	case f.has("config.ru") || f.has("Gemfile"):
		f.ruby(d)
	case f.has("manage.py") || f.has("requirements.txt") || config.FindWSGI(f) != "":
		f.python(d)
	case f.has("composer.json") || f.has("index.php") || f.has("public/index.php"):
		f.php(d)
	case f.has("go.mod"):
		f.golang(d)
	case f.has("package.json"):
		f.node(d)
	case f.has("*.py"):
		d.list("packages", "From Debian 13.", "python3", "python-is-python3")
	}
	f.procfile(d)
	if postgresDriver.MatchString(f.read("Gemfile") + f.read("requirements.txt") + f.read("package.json") + f.read("go.mod")) {
		d.warn("the app has a PostgreSQL driver, and the fleet's database is MariaDB; to keep yours, add database: {external: true}, and put DATABASE_URL in the secrets file")
	}
	if !d.has("web") && !d.has("runtime") {
		return nil, errors.New("found no way to start this app; add a Procfile with a line such as `web: ./server --port $PORT`, and run init again")
	}
	if f.has(".env") {
		d.text("secrets", ".env", "Sent to the nodes over SSH, and never part of a release. Check that it holds production's values.")
	}
	return d, nil
}

func (f folder) ruby(d *Draft) {
	d.Kind = "Ruby"
	if f.has("config.ru") {
		d.text("runtime", "puma", "")
	}
	if f.has("public") {
		d.text("public", "public", "")
	}
	if !f.has("Gemfile") {
		return
	}
	d.list("packages", "From Debian 13, which has Ruby 3.3.", "ruby-dev", "ruby-bundler", "build-essential", "git", "pkgconf", "libmariadb-dev", "libyaml-dev")
	build := "bundle config set --local without development:test && { bundle install --local || { bundle config set --local path vendor/bundle && bundle install; }; }"
	if f.has("config/application.rb") {
		d.Kind = "Rails"
		if f.has("app/assets") {
			build += " && SECRET_KEY_BASE_DUMMY=1 bundle exec rake assets:precompile"
		}
		d.text("migrate", "bundle exec rake db:migrate", "Rails also needs SECRET_KEY_BASE or RAILS_MASTER_KEY, in a file named by `secrets`.")
		if strings.Contains(f.read("config/routes.rb"), "rails/health") {
			d.text("health", "/up", "")
		}
		if f.has("config/storage.yml") {
			d.list("shared", "Active Storage's files.", "storage")
		}
		if strings.Contains(f.read("Gemfile"), "delayed_job") {
			// Delayed Job reads QUEUE by itself, and would then leave the app's other queues unserved.
			d.text("worker", "env -u QUEUE bundle exec rake jobs:work", "")
		}
	}
	d.text("build", build, "Uses Debian's gems if they are enough, and otherwise installs them into the release.")
}

func (f folder) python(d *Draft) {
	d.Kind = "Python"
	packages, build := []string{"python3", "python-is-python3"}, []string{}
	if f.has("manage.py") {
		d.Kind = "Django"
		d.text("migrate", "python3 manage.py migrate --no-input", "settings.py must take its database from DB_HOST, DB_PORT, DB_NAME, DB_USER and DB_PASSWORD.")
	}
	entry := config.FindWSGI(f)
	if entry == "" && strings.Contains(f.read("app.py"), "Flask(") {
		entry = "app:app"
	}
	if entry != "" {
		d.text("runtime", "gunicorn", "")
		d.text("entry", entry, "")
	}
	if f.has("requirements.txt") {
		packages = append(packages, "python3-venv", "python3-dev", "build-essential", "pkgconf", "libmariadb-dev")
		build = append(build, "python3 -m venv --system-site-packages .venv && .venv/bin/pip install -r requirements.txt")
		d.raw("env", "{PATH: .venv/bin:/usr/local/bin:/usr/bin:/usr/sbin}", "")
	} else if d.Kind == "Django" {
		packages = append(packages, "python3-django", "python3-mysqldb")
	}
	if d.Kind == "Django" && strings.Contains(f.read(path.Join(strings.TrimSuffix(entry, ".wsgi"), "settings.py")), "STATIC_ROOT") {
		build = append(build, "python3 manage.py collectstatic --no-input")
	}
	d.list("packages", "From Debian 13, which has Python 3.13.", packages...)
	if len(build) > 0 {
		d.text("build", strings.Join(build, " && "), "")
	}
}

func (f folder) php(d *Draft) {
	d.Kind = "PHP"
	d.text("runtime", "php-fpm", "")
	packages := []string{"php-cli", "php-mysql", "php-mbstring", "php-xml", "php-curl"}
	if f.has("composer.json") {
		packages = append(packages, "composer", "unzip")
		d.text("build", "composer install --no-dev --no-interaction --optimize-autoloader", "")
	}
	if f.has("artisan") {
		d.text("migrate", "php artisan migrate --force", "Laravel reads DB_DATABASE and DB_USERNAME; set its config to use DATABASE_URL.")
		d.list("shared", "", "storage/app")
	}
	if f.has("wp-content") {
		d.list("shared", "wp-config.php must take its database from DB_HOST, DB_NAME, DB_USER and DB_PASSWORD.", "wp-content/uploads")
	}
	d.list("packages", "From Debian 13, which has PHP 8.4.", packages...)
}

func (f folder) golang(d *Draft) {
	d.Kind = "Go"
	program := "."
	if mains, _ := fs.Glob(f, "cmd/*/main.go"); !f.has("*.go") && len(mains) > 0 {
		program = "./" + path.Dir(mains[0])
	}
	d.list("packages", "Debian 13 has Go 1.24, which fetches a newer one if go.mod asks for it.", "golang-go")
	d.text("build", "go build -o bin/server "+shell.Join(program), "")
	d.text("web", "bin/server", "It must listen on $PORT.")
}

const debiansNode = "20.19.2"

// admitsDebiansNode reads a range as npm writes it. One that cannot be read is worth the warning too.
func admitsDebiansNode(wanted string) bool {
	constraint, err := semver.NewConstraint(wanted)
	return err == nil && constraint.Check(semver.MustParse(debiansNode))
}

func (f folder) node(d *Draft) {
	d.Kind = "Node"
	var manifest struct {
		Main         string
		Scripts      struct{ Start, Build string }
		Engines      struct{ Node string }
		Dependencies map[string]string
		Development  map[string]string `json:"devDependencies"`
	}
	_ = json.Unmarshal([]byte(f.read("package.json")), &manifest)         // what cannot be read leaves the defaults
	pinned, _, _ := strings.Cut(strings.TrimSpace(f.read(".nvmrc")), ".") // a minor release is rarely a need
	for _, ask := range []struct{ file, version string }{{"package.json", manifest.Engines.Node}, {".nvmrc", pinned}} {
		if ask.version != "" && !admitsDebiansNode(ask.version) {
			d.warn("%s asks for Node.js %s, and Debian 13 has %s; if the app needs another, install it in app.setup", ask.file, ask.version, debiansNode)
		}
	}
	var build []string
	if len(manifest.Dependencies)+len(manifest.Development) > 0 {
		install := "npm install"
		if f.has("package-lock.json") {
			install = "npm ci"
		}
		build = append(build, install+" --include=dev")
	}
	if manifest.Scripts.Build != "" {
		build = append(build, "npm run build")
	}
	packages := []string{"nodejs"}
	if len(build) > 0 || strings.Contains(manifest.Scripts.Start, "npm") || f.has("Procfile") {
		packages = append(packages, "npm")
	}
	if len(build) > 0 {
		d.text("build", strings.Join(build, " && "), "")
	}
	d.list("packages", "From Debian 13, which has Node.js "+debiansNode+".", packages...)
	if manifest.Scripts.Start == "" && f.has("server.js") {
		manifest.Main = "server.js"
	}
	d.text("web", cmp.Or(manifest.Scripts.Start, "node "+shell.Join(cmp.Or(manifest.Main, "index.js"))), "It must listen on $PORT.")
	d.raw("env", "{NODE_ENV: production, PATH: node_modules/.bin:/usr/local/bin:/usr/bin:/usr/sbin}", "")
	if f.has("public") {
		d.text("public", "public", "")
	}
}

var procfileLine = regexp.MustCompile(`(?m)^([\w-]+):[ \t]*(\S.*?)[ \t\r]*$`)

func (f folder) procfile(d *Draft) {
	for _, line := range procfileLine.FindAllStringSubmatch(f.read("Procfile"), -1) {
		key := map[string]string{"web": "web", "worker": "worker", "release": "migrate"}[line[1]]
		if key == "" {
			d.warn("the Procfile's %s process is left out; put work that must run once in cron, a server in services, and anything else in app.worker", line[1])
		} else if !strings.Contains(line[2], "heroku-php-") { // Heroku's PHP servers exist only there, and the runtime does their job
			d.text(key, line[2], "From the Procfile.")
		}
	}
}
