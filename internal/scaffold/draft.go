// Package scaffold writes a first config from what it finds in an app's folder.
package scaffold

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/primetime-cli/primetime/internal/config"
)

// Draft is a config in the making.
type Draft struct {
	Kind string
	// Warnings say what the app has, or needs, that the config does not provide.
	Warnings []string
	name     string
	app      []setting
}

type setting struct{ key, value, comment string }

// order is how the keys read best: what is built, then what is run, then what is kept.
var order = []string{"runtime", "entry", "packages", "build", "migrate", "web", "worker", "health", "public", "shared", "env", "secrets"}

// raw sets a key to a value that is already YAML.
func (d *Draft) raw(key, value, comment string) {
	d.app = append(slices.DeleteFunc(d.app, func(s setting) bool { return s.key == key }), setting{key, value, comment})
}

// text sets a key to a string, which is quoted wherever YAML would read it as something else.
func (d *Draft) text(key, value, comment string) {
	var reread map[string]string
	if yaml.Unmarshal([]byte("key: "+value), &reread) != nil || reread["key"] != value {
		value = strconv.Quote(value)
	}
	d.raw(key, value, comment)
}

func (d *Draft) list(key, comment string, items ...string) {
	d.raw(key, "["+strings.Join(items, ", ")+"]", comment)
}

func (d *Draft) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *Draft) has(key string) bool {
	return slices.ContainsFunc(d.app, func(s setting) bool { return s.key == key })
}

// Render returns the file.
func (d *Draft) Render() []byte {
	text := fmt.Appendf(nil, "# A %s app. It gets its database from DATABASE_URL, and sends mail to localhost:25.\nname: %s\napp:\n", d.Kind, d.name)
	for _, s := range slices.SortedFunc(slices.Values(d.app), func(a, b setting) int { return slices.Index(order, a.key) - slices.Index(order, b.key) }) {
		if s.comment != "" {
			text = fmt.Appendf(text, "  # %s\n", s.comment)
		}
		text = fmt.Appendf(text, "  %s: %s\n", s.key, s.value)
	}
	if !d.has("shared") {
		text = append(text, "  # Folders that must outlive releases and nodes.\n  # shared: [uploads]\n"...)
	}
	return append(text, "web: {nodes: 3}\n# Set this if the app answers only to its own name.\n# domain: www.example.com\n"...)
}

var notHostname = regexp.MustCompile(`[^a-z0-9]+`)

func fleetName(folder string) string {
	name := strings.Trim(notHostname.ReplaceAllString(strings.ToLower(folder), "-"), "-")
	if name == "" || name[0] < 'a' || config.IsReservedName(name) {
		name = "app-" + name
	}
	return strings.TrimRight(name[:min(len(name), 40)], "-")
}
