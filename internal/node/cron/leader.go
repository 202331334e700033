package cron

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
)

const (
	beatEvery = 5 * time.Second
	// leaderLife is how long the leader may go unseen. It is well over a change of database writer.
	leaderLife = 25 * time.Second
)

// lead shows that the leader is alive, and has a deputy take over when it is not. The old leader needs no telling:
// a tick is claimed in the same statement that reads who leads.
func (d *daemon) lead(ctx context.Context) {
	for ctx.Err() == nil {
		pause, err := d.beat(ctx)
		if err != nil && !errors.Is(err, sql.ErrNoRows) && ctx.Err() == nil { // the first leader is appointed
			log.Printf("look for the leader: %v", err)
		}
		time.Sleep(max(pause, beatEvery))
	}
}

// beat returns how long this node can leave the database alone: until shortly before the leader could have lapsed,
// which is also soon enough for a node that is appointed meanwhile.
func (d *daemon) beat(ctx context.Context) (pause time.Duration, err error) {
	t, err := readTable()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, leaderLife/2)
	defer cancel()
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	var leader string
	var seconds int
	if err := conn.QueryRowContext(ctx, "SELECT node, UNIX_TIMESTAMP() - seen FROM primetime.cron_leader").Scan(&leader, &seconds); err != nil {
		return 0, err
	}
	d.following.Store(leader != d.self)
	if unseen := time.Duration(max(0, seconds)) * time.Second; leader != d.self && unseen <= leaderLife {
		return leaderLife - 2*beatEvery - unseen, nil
	}
	_, err = conn.ExecContext(ctx, "UPDATE primetime.cron_leader SET node = ?, seen = UNIX_TIMESTAMP() WHERE node = ? OR ? AND seen < UNIX_TIMESTAMP() - ?",
		d.self, d.self, t.Deputy, leaderLife.Seconds())
	return 0, err
}

// markFile makes this node the leader of a fleet whose database is external, and holds its last tick. A restart
// clears it, so a node that was dead when another was appointed does not come back as a second leader.
const markFile = "/run/primetime-cron-leader"

// Marked reports whether Mark has made this node the leader.
func Marked() bool { return system.Exists(markFile) }

// Mark appoints or dismisses this node. It starts with the next tick, since the last leader may have run this one.
func Mark(_ context.Context, leads bool) error {
	if !leads {
		return os.RemoveAll(markFile)
	} else if Marked() {
		return nil
	}
	return system.WriteFile(markFile, fmt.Append(nil, time.Now().Unix()), 0o600)
}

func claimMarked(tick time.Time) bool {
	mark, err := os.OpenFile(markFile, os.O_RDWR, 0) // never created here: the node may have just been dismissed
	if err != nil {
		return false
	}
	defer mark.Close()
	var last int64
	if _, err := fmt.Fscan(mark, &last); err != nil || last >= tick.Unix() {
		return false
	}
	_, err = mark.WriteAt(fmt.Append(nil, tick.Unix()), 0)
	return err == nil
}
