package lobby

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/wait"
)

// silence is how long a balancer goes unheard before the others do without it.
const silence = time.Second

// Reign is one balancer's time as the leader. The later of two wins.
type Reign struct {
	Term   int64
	Leader string
}

func (r Reign) after(other Reign) bool {
	return cmp.Or(cmp.Compare(r.Term, other.Term), cmp.Compare(r.Leader, other.Leader)) > 0
}

// Greeting asks for News.
type Greeting struct {
	Reign  Reign // that Cursor belongs to
	Cursor int
	// Onlooker wants none of the ledger.
	Onlooker bool
}

// News is what one balancer knows. A leader adds its ledger's entries.
type News struct {
	Started room.Instant
	Leading bool
	Reign   Reign
	Orders  room.Orders
	Head    room.Head
	View    nodeapi.RoomView
	Entries []room.Entry
	Cursor  int
}

type peer struct {
	*link
	busy    bool
	heard   time.Time
	started room.Instant
	leading bool
}

// desk is one balancer's part in the room. One of them leads and decides for all, which is what makes the cap one
// cap. The others copy enough to take over.
type desk struct {
	tls     *tls.Config
	started time.Time

	mu     sync.Mutex
	config nodeapi.RoomConfig
	orders room.Orders
	peers  map[string]*peer
	reign  Reign
	head   room.Head
	ledger *room.Ledger
	cursor int
	line   *room.Line // nil unless it leads
	view   nodeapi.RoomView
}

func now() room.Instant { return room.At(time.Now()) }

func (d *desk) obey(orders room.Orders) {
	if orders.Given > d.orders.Given {
		d.orders = orders
	}
}

// tick returns what must survive a restart.
func (d *desk) tick(ctx context.Context, config nodeapi.RoomConfig, orders room.Orders, siteClosed bool) saved {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.obey(orders)
	if config.Terms.Rate == "" { // HAProxy may go on sending visitors for a moment, so the last terms stay
		config.Terms = d.config.Terms
	}
	if d.config = config; config.Terms.Rate == "" {
		return saved{d.head, d.orders}
	}
	maps.DeleteFunc(d.peers, func(address string, _ *peer) bool { return !slices.Contains(config.Peers, address) })
	for _, address := range config.Peers {
		if d.peers[address] == nil {
			d.peers[address] = &peer{link: &link{address: address, tls: d.tls}}
		}
		if p := d.peers[address]; !p.busy {
			p.busy = true
			go d.greet(ctx, p, Greeting{Reign: d.reign, Cursor: d.cursor})
		}
	}
	policy := d.orders.Policy(config.Terms)
	if siteClosed {
		policy.Detour = config.PageRefresh
	}
	if d.line == nil && d.isNext() {
		d.reign, d.line = Reign{d.reign.Term + 1, config.Self}, room.Take(now(), d.head, d.ledger, policy)
		log.Printf("this balancer leads the room, for term %d", d.reign.Term)
	}
	if d.ledger.Forget(now(), policy); d.line != nil {
		d.line.Policy = policy
		d.line.Tick(now())
		d.head, d.view = d.line.Head, nodeapi.RoomView{Status: d.line.Status(now()), Leader: config.Self, Orders: d.orders}
	}
	return saved{d.head, d.orders}
}

// isNext reports whether nobody leads, and this balancer has been listening for longest and so knows the most.
func (d *desk) isNext() bool {
	for address, p := range d.peers {
		elder := cmp.Or(cmp.Compare(p.started, room.At(d.started)), cmp.Compare(address, d.config.Self)) < 0
		if time.Since(d.started) < silence || time.Since(p.heard) < silence && (p.leading || elder) {
			return false
		}
	}
	return true
}

func (d *desk) greet(ctx context.Context, p *peer, greeting Greeting) {
	news, err := p.call[News](ctx, "Greet", greeting)
	d.mu.Lock()
	defer d.mu.Unlock()
	if p.busy = false; err != nil {
		return
	}
	p.heard, p.started, p.leading = time.Now(), news.Started, news.Leading
	d.obey(news.Orders)
	if !news.Leading || d.line != nil && d.reign.after(news.Reign) {
		return
	}
	if leader := d.peers[d.reign.Leader]; leader != nil && leader.leading && time.Since(leader.heard) < silence && d.reign.after(news.Reign) {
		return
	}
	if news.Reign != d.reign || news.Reign != greeting.Reign { // the entries start from the first
		d.reign, d.line, d.ledger = news.Reign, nil, &room.Ledger{}
	}
	for _, entry := range news.Entries {
		d.ledger.Record(entry)
	}
	d.head, d.view, d.cursor = news.Head, news.View, news.Cursor
}

func (d *desk) news(greeting Greeting) News {
	d.mu.Lock()
	defer d.mu.Unlock()
	news := News{Started: room.At(d.started), Leading: d.line != nil, Reign: d.reign, Orders: d.orders, Head: d.head, View: d.view}
	if greeting.Reign != d.reign {
		greeting.Cursor = 0
	}
	if news.Leading && !greeting.Onlooker {
		news.Entries, news.Cursor = d.ledger.Since(greeting.Cursor)
	}
	return news
}

var errNotLeading = errors.New("no balancer leads the waiting room")

func (d *desk) decide(ticket room.Ticket) (room.Verdict, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.line == nil {
		return room.Verdict{}, errNotLeading
	}
	return d.line.Ask(now(), ticket), nil
}

func (d *desk) spend(ticket uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.line != nil {
		d.ledger.Record(room.Entry{At: now(), Ticket: ticket, Delivered: true})
	}
}

// leader is nil unless another balancer leads.
func (d *desk) leader() *peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.peers[d.reign.Leader]
}

// ask waits out a change of leader, so that visitors see none.
func (d *desk) ask(ctx context.Context, ticket room.Ticket) (verdict room.Verdict, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*silence)
	defer cancel()
	err = wait.Until(ctx, room.Step, func() (err error) {
		if leader := d.leader(); leader != nil {
			verdict, err = leader.call[room.Verdict](ctx, "Ask", ticket)
		} else {
			verdict, err = d.decide(ticket)
		}
		return err
	})
	return verdict, err
}

// delivered may be lost, which leaves the ticket its few tries.
func (d *desk) delivered(ticket uint64) {
	if leader := d.leader(); leader != nil {
		_, _ = leader.call[bool](context.Background(), "Delivered", ticket)
	} else {
		d.spend(ticket)
	}
}

func (d *desk) settings() nodeapi.RoomConfig {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.config
}
