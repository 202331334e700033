package galera

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Verdict is what a database node says of itself.
type Verdict struct {
	Term  int64 // in which it is the writer, or 0
	Ready bool  // its data is current
}

const (
	// verdictLife is how long a node vouches for a server that has stopped answering it.
	verdictLife = 4 * time.Second
	// A question is held this long for the verdict to change, so that news is instant and quiet is cheap. A replica's
	// is short because only its silence shows that it has died; a dead writer's successor speaks up.
	memberHold  = 5 * time.Second
	ReplicaHold = 2 * time.Second
	// answerWait, beyond the hold, is long so that a starved node is not taken for a dead one.
	answerWait = 4 * time.Second
)

// Beacon tells the other nodes this one's verdict.
type Beacon struct {
	hold time.Duration

	mu      sync.Mutex
	verdict Verdict
	changed chan struct{}
	expiry  *time.Timer
}

// NewBeacon starts with no good news.
func NewBeacon(hold time.Duration) *Beacon {
	b := &Beacon{hold: hold, changed: make(chan struct{})}
	b.expiry = time.AfterFunc(verdictLife, func() { b.Say(Verdict{}) })
	return b
}

// Say sets the verdict, which lapses unless it is said again.
func (b *Beacon) Say(verdict Verdict) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.expiry.Reset(verdictLife); verdict != b.verdict {
		close(b.changed)
		b.verdict, b.changed = verdict, make(chan struct{})
	}
}

func (b *Beacon) now() (Verdict, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.verdict, b.changed
}

func (v Verdict) tag() string { return fmt.Sprintf("%d-%t", v.Term, v.Ready) }

// Serve calls look again and again, and answers questions, until ctx ends.
func (b *Beacon) Serve(ctx context.Context, address string, pause time.Duration, look func(context.Context)) error {
	go func() {
		for ctx.Err() == nil {
			look(ctx)
			time.Sleep(pause)
		}
	}()
	answer := func(w http.ResponseWriter, request *http.Request) {
		verdict, changed := b.now()
		if request.URL.RawQuery == verdict.tag() {
			select {
			case <-changed:
			case <-time.After(time.Until(time.Now().Truncate(b.hold).Add(b.hold))): // on the clock, so that one waking answers all
			}
			verdict, _ = b.now()
		}
		_ = json.NewEncoder(w).Encode(verdict) // whoever has gone will ask again
	}
	server := &http.Server{Addr: fmt.Sprintf("%s:%d", address, nodeapi.MonitorPort), ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(answer)}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ListenAndServe(); ctx.Err() == nil {
		return err
	}
	return nil
}

// ask returns a node's verdict. Given the tag of the last one, the node first holds it for another.
func ask(ctx context.Context, address, known string, hold time.Duration) (verdict Verdict, err error) {
	ctx, cancel := context.WithTimeout(ctx, hold+answerWait)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:%d/?%s", address, nodeapi.MonitorPort, known), nil)
	if err != nil {
		return verdict, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return verdict, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body) // to its end, which keeps the connection
	return verdict, cmp.Or(err, json.Unmarshal(body, &verdict))
}

// Bystander returns the first synced member that is not the writer, or failing that the writer, or "".
func Bystander(ctx context.Context, members []string) string {
	members = slices.Sorted(slices.Values(members))
	verdicts, _ := wait.Map(members, func(address string) (Verdict, error) { return ask(ctx, address, "", 0) })
	at := slices.Index(verdicts, Verdict{Ready: true})
	if at < 0 {
		at = slices.IndexFunc(verdicts, func(v Verdict) bool { return v.Ready })
	}
	if at < 0 {
		return ""
	}
	return members[at]
}
