package roles

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/templates"
)

// oddPath matches a decoded path that some app might tidy into another: doubled or backward slashes, dot segments,
// matrix parameters, spaces and control characters.
const oddPath = `//|\\|/\.\.?(/|$)|[;?#\x00-\x20]`

func decoded(pattern string) string {
	text, err := url.PathUnescape(pattern)
	if err != nil {
		return pattern
	}
	return text
}

// literal quotes byte by byte, as HAProxy matches, and leaves nothing for its config to read.
func literal(text string) string {
	var quoted strings.Builder
	for _, b := range []byte(text) {
		if b == '/' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z' {
			quoted.WriteByte(b)
		} else {
			fmt.Fprintf(&quoted, `\x%02x`, b)
		}
	}
	return quoted.String()
}

// guardedPattern matches the tidy, decoded paths that apps take for the patterns': with a front controller before
// them, and a format, an index file or a slash after.
func guardedPattern(patterns []string) string {
	var alternatives []string
	for _, pattern := range patterns {
		stem, below := strings.CutSuffix(pattern, "/*")
		parts := strings.Split(strings.TrimSuffix(stem, "/"), "*")
		for i := range parts {
			parts[i] = literal(decoded(parts[i]))
		}
		alternative := strings.Join(parts, ".*")
		if below || strings.HasSuffix(strings.ToLower(stem), ".php") {
			alternative += "(/.*)?"
		}
		alternatives = append(alternatives, alternative)
	}
	return `^(/index\.php)?(` + strings.Join(alternatives, "|") + `)(/index\.\w+|\.\w*)?/?$`
}

// guardedWords matches any path that holds the longest word of a pattern, which no spelling of it can do without.
func guardedWords(patterns []string) string {
	var words []string
	for _, pattern := range patterns {
		word := slices.MaxFunc(regexp.MustCompile(`[/*]`).Split(pattern, -1), func(a, b string) int { return len(a) - len(b) })
		words = append(words, cmp.Or(literal(decoded(word)), "/"))
	}
	return strings.Join(words, "|")
}

func (f Fleet) site() string { return cmp.Or(f.Config.Domain, f.Config.Name) }

// waitingPage still has the blanks that differ between visitors.
func (n Node) waitingPage(state room.State) string {
	if len(n.Edge.RoomPage) > 0 {
		return strings.ReplaceAll(string(n.Edge.RoomPage), "{{state}}", string(state))
	}
	return string(templates.Render(templates.WaitingPage{Site: n.site(), State: string(state), Minutes: nodeapi.MinutesBlank, Ahead: nodeapi.AheadBlank}))
}

// roomRules returns HAProxy's part of the waiting room, and the pages in its log format.
func (n Node) roomRules() (*templates.RoomRules, []nodeapi.File) {
	settings := n.Config.WaitingRoom
	if settings == nil {
		return nil, nil
	}
	logFormat := strings.NewReplacer("%", "%%",
		nodeapi.MinutesBlank, "%[var(txn.ticket),field(3,.),add(59),div(60)]", nodeapi.AheadBlank, "%[var(txn.ticket),field(4,.)]")
	var answers []templates.EarlyAnswer
	var files []nodeapi.File
	for _, state := range room.States() {
		path := "/etc/haproxy/room-" + string(state) + ".html"
		answers = append(answers, templates.EarlyAnswer{State: string(state), Word: state.Word(), File: path})
		files = append(files, nodeapi.File{Path: path, Mode: publicMode, Content: []byte(logFormat.Replace(n.waitingPage(state)))})
	}
	return &templates.RoomRules{
		Guarded: guardedPattern(settings.Paths), Words: guardedWords(settings.Paths), Odd: oddPath, Bypass: PathsPattern(settings.Bypass),
		Key: base64.StdEncoding.EncodeToString([]byte(n.Seed.Password("room pass"))), PassSeconds: int(settings.PassLife().Seconds()),
		Pages: answers, Socket: nodeapi.RoomSocket, Header: nodeapi.RoomHeader, AdmittedHeader: nodeapi.AdmittedHeader,
		TicketCookie: nodeapi.TicketCookie, PassCookie: nodeapi.PassCookie,
	}, files
}

var balancers = topology.Group{Role: topology.Balancer}

// room runs on every balancer, so that adding a waiting room on the night starts nothing.
func (n Node) room() nodeapi.Service {
	settings := nodeapi.RoomConfig{
		Terms: n.Config.RoomTerms(), Self: n.Address, TicketKey: []byte(n.Seed.Password("room ticket")), Pages: map[room.State]string{},
		MaxUpload: int64(n.Config.App.MaxUpload), PageRefresh: time.Duration(n.retryAfter()) * time.Second,
		Peers: slices.DeleteFunc(n.addresses(balancers), func(address string) bool { return address == n.Address }),
	}
	for _, state := range append(room.States(), room.Unsent) {
		settings.Pages[state] = n.waitingPage(state)
	}
	settings.Certificate, settings.Key = n.Seed.Certificate("room.primetime.internal")
	return daemon("primetime-room.service", templates.Unit{Description: "Waiting room", Settings: []string{
		"Type=notify", "ExecStart=" + nodeapi.Program + " room", "SyslogIdentifier=room", "Nice=-5",
	}}, nodeapi.Ignore, private(nodeapi.RoomFile, settings))
}
