package watch

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/primetime-cli/primetime/internal/alert"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Node is what a watcher needs to know of the node that it runs on.
type Node struct {
	Observe func(context.Context) (nodeapi.Facts, error)
	// Locked reports whether a command is changing the fleet.
	Locked func() bool
}

// Run follows its config file, so that a new node in the fleet restarts no watcher.
func Run(ctx context.Context, node Node) error {
	config, err := system.ReadJSON[nodeapi.WatchConfig](nodeapi.WatchFile)
	if err != nil {
		return err
	}
	s, l := &sampler{}, &lookout{locked: node.Locked}
	go s.run(ctx, config.CPUs)
	go s.countJobs(ctx)
	go l.run(ctx)
	server := &http.Server{Addr: config.Listen, ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(config.Key)) != 1 {
			http.Error(w, "wrong key", http.StatusForbidden)
		} else if r.URL.Path == momentPath {
			_ = json.NewEncoder(w).Encode(l.latest.Load()) // the asker notices
		} else if facts, err := node.Observe(r.Context()); err == nil {
			_ = json.NewEncoder(w).Encode(facts)
		}
	})}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ListenAndServe(); ctx.Err() == nil {
		return err
	}
	return nil
}

const (
	momentPath = "/moment"
	patience   = 4 * time.Second
	// A symptom must show in this many rounds running to be raised, and be gone as long to be cleared.
	lasting = 2
	// maxHistory is about two months. Beyond it the file starts afresh, and the last is kept beside it.
	maxHistory = 200 << 20
)

func ask[T any](ctx context.Context, key string, node nodeapi.Watched, path string) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := system.Fetch(ctx, system.Direct, http.MethodGet, fmt.Sprintf("http://%s:%d%s", node.Address, nodeapi.WatchPort, path), http.Header{"Authorization": {key}})
	if err == nil {
		err = json.Unmarshal(response.Body, &answer)
	}
	return answer, err
}

type lookout struct {
	locked func() bool
	latest atomic.Pointer[health.Moment]
	web    []nodeapi.Watched // as the balancers last gave them
	rounds [][]health.Symptom
	// standing is what has lasted, and told what people know of it.
	standing, told []health.Symptom
}

func (l *lookout) run(ctx context.Context) {
	for range time.Tick(nodeapi.VitalsWindow) {
		config, err := system.ReadJSON[nodeapi.WatchConfig](nodeapi.WatchFile)
		if err != nil || len(config.Lookouts) == 0 {
			continue
		}
		moment := l.follow(ctx, config)
		if moment == nil {
			moment = l.lead(ctx, config)
		}
		if last := l.latest.Swap(moment); last == nil || !last.Time.Equal(moment.Time) {
			if err := record(moment); err != nil {
				log.Print(err)
			}
		}
	}
}

// follow returns the last moment of an earlier lookout, if one is at work.
func (l *lookout) follow(ctx context.Context, config nodeapi.WatchConfig) *health.Moment {
	place := slices.IndexFunc(config.Lookouts, func(other nodeapi.Watched) bool { return other.Name == system.Hostname() })
	earlier := config.Lookouts[:max(0, place)]
	asked := earlier
	if l.latest.Load() == nil { // one that has just started learns what its stand-in has told
		asked = config.Lookouts
	}
	moments, _ := wait.Map(asked, func(other nodeapi.Watched) (*health.Moment, error) {
		return ask[*health.Moment](ctx, config.Key, other, momentPath)
	})
	if moment := cmp.Or(moments...); moment != nil {
		l.standing, l.told, l.rounds = moment.Symptoms, moment.Symptoms, nil
	}
	return cmp.Or(moments[:len(earlier)]...)
}

func (l *lookout) lead(ctx context.Context, config nodeapi.WatchConfig) *health.Moment {
	look := func(nodes []nodeapi.Watched) health.Fleet {
		looks, _ := wait.Map(nodes, func(node nodeapi.Watched) (health.Look, error) {
			facts, err := ask[nodeapi.Facts](ctx, config.Key, node, "/")
			if err != nil {
				return health.Look{Node: node.Node, Silence: "it does not answer"}, nil
			}
			return health.Look{Node: node.Node, Facts: facts}, nil
		})
		return looks
	}
	fleet := look(slices.Concat(config.Lookouts, config.Others))
	l.learnWebNodes(fleet)
	fleet = append(fleet, look(l.web)...)
	symptoms := fleet.Symptoms(fleet.CommonRelease())
	if l.locked() { // nodes come and go on purpose, so nothing new is held against them
		symptoms = health.Among(symptoms, l.standing)
	}
	if l.rounds = append(l.rounds[max(0, len(l.rounds)+1-lasting):], symptoms); len(l.rounds) == lasting {
		raised, cleared := health.Without(symptoms, l.standing), l.standing
		for _, round := range l.rounds {
			raised, cleared = health.Among(raised, round), health.Without(cleared, round)
		}
		l.standing = append(health.Without(l.standing, cleared), raised...)
	}
	l.tell(ctx, config.Channels)
	return &health.Moment{Format: health.HistoryFormat, Time: time.Now().UTC(), Summary: fleet.Summary(), Symptoms: l.standing}
}

func (l *lookout) learnWebNodes(fleet health.Fleet) {
	at := slices.IndexFunc(fleet, func(look health.Look) bool { return look.Facts.Balancer.Servers != nil })
	if at < 0 {
		return
	}
	l.web = nil
	servers := fleet[at].Facts.Balancer.Servers
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if server := servers[name].Server; servers[name].Admitted {
			node := topology.Node{Name: name, Group: topology.Group{Role: topology.Web}}
			if first := server.Backends[0].Name; first != nodeapi.MainBackend {
				node.Service = first
			}
			l.web = append(l.web, nodeapi.Watched{Node: node, Address: server.Address})
		}
	}
}

// tell leaves an alert that no channel took for the next round.
func (l *lookout) tell(ctx context.Context, channels nodeapi.Channels) {
	raised, cleared := health.Without(l.standing, l.told), health.Without(l.told, l.standing)
	if len(raised)+len(cleared) == 0 {
		return
	}
	var lines []string
	for _, symptom := range raised {
		lines = append(lines, symptom.String())
	}
	for _, symptom := range cleared {
		lines = append(lines, "Resolved: "+symptom.String())
	}
	message := nodeapi.Alert{Channels: channels, Subject: lines[0], Body: strings.Join(lines[1:], "\n")}
	if len(lines) > 1 {
		message.Subject += fmt.Sprintf(", and %d more", len(lines)-1)
	}
	if len(raised) > 0 {
		message.Body = strings.TrimSpace(message.Body + "\n\n`primetime runbook suggest` says what to do.")
	}
	delivered, err := alert.Send(ctx, message, nil)
	if log.Print("alert: ", message.Subject); err != nil {
		log.Print("alert: ", err)
	}
	if delivered {
		l.told = l.standing
	}
}

// SendAlert passes on an alert of the CLI's.
func SendAlert(ctx context.Context, message nodeapi.Alert) (trouble string, err error) {
	delivered, err := alert.Send(ctx, message, nil)
	if delivered && err != nil {
		return err.Error(), nil
	}
	return "", err
}

func record(moment *health.Moment) error {
	if file, err := os.Stat(nodeapi.HistoryFile); err == nil && file.Size() > maxHistory {
		_ = os.Rename(nodeapi.HistoryFile, nodeapi.HistoryFile+".old") // or it grows a little more
	}
	file, err := os.OpenFile(nodeapi.HistoryFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(moment), file.Close())
}

// ReadHistory writes the moments, the oldest first.
func ReadHistory(_ context.Context, _ nodeapi.None, output io.Writer) error {
	for _, path := range []string{nodeapi.HistoryFile + ".old", nodeapi.HistoryFile} {
		if err := system.CopyFile(output, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
