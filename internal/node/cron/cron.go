// Package cron runs the app's scheduled jobs. It runs on every web node; a tick belongs to whichever one
// inserts its row, and only the leader's insert can succeed.
package cron

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	mathrand "math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	_ "time/tzdata" // the same zones that the CLI checked the config against

	"github.com/primetime-cli/primetime/internal/node/app"
	"github.com/primetime-cli/primetime/internal/node/mail"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/schedule"
	"github.com/primetime-cli/primetime/internal/sqldump"
	"github.com/primetime-cli/primetime/internal/tail"
)

const (
	mailedBytes = 256 << 10
	// auditSpan bounds the search for missed ticks after a long outage.
	auditSpan = 7 * 24 * time.Hour
)

type job struct {
	nodeapi.CronJob
	schedule schedule.Schedule
}

// table is the crontab. Ticks from before it was written are not its business.
type table struct {
	nodeapi.CronConfig
	jobs    []job
	zone    *time.Location
	written time.Time
}

func readTable() (t table, err error) {
	info, err := os.Stat(nodeapi.CronFile)
	if err != nil {
		return t, err
	}
	t.written = info.ModTime()
	if t.CronConfig, err = system.ReadJSON[nodeapi.CronConfig](nodeapi.CronFile); err != nil {
		return t, err
	}
	t.zone, err = time.LoadLocation(t.Timezone)
	for _, entry := range t.Jobs {
		parsed, parseErr := schedule.Parse(entry.Schedule)
		t.jobs, err = append(t.jobs, job{entry, parsed}), errors.Join(err, parseErr)
	}
	return t, err
}

func (t table) due(tick time.Time) (jobs []job) {
	for _, j := range t.jobs {
		if !tick.Before(t.written) && j.schedule.Due(tick, t.zone) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

type daemon struct {
	db      *sql.DB
	self    string
	running sync.WaitGroup
	// following is set while another node was last seen to lead.
	following atomic.Bool
}

// Run returns once ctx has ended and every job that it started has finished.
func Run(ctx context.Context) error {
	first, err := readTable()
	if err != nil {
		return err
	}
	d := &daemon{db: sqldump.Login{Network: "tcp", Address: nodeapi.MainDatabase, User: nodeapi.CronAccount, Password: first.Password}.Open(), self: system.Hostname()}
	d.db.SetMaxIdleConns(0) // a kept connection could outlive a change of writer
	defer d.running.Wait()
	external := first.Password == ""
	if !external {
		go d.lead(ctx)
	}
	for tick := time.Now().Truncate(time.Minute); ; {
		t, err := readTable()
		if err != nil {
			return err
		}
		if !external {
			d.serve(ctx, t, tick)
			if err := d.audit(ctx, t, tick); err != nil && ctx.Err() == nil {
				log.Printf("look for missed ticks: %v", err)
			}
		} else if claimMarked(tick) {
			for _, j := range t.due(tick) {
				d.running.Go(func() { d.run(t, j) })
			}
		}
		tick = tick.Add(time.Minute)
		if now := time.Now().Truncate(time.Minute); now.After(tick) {
			tick = now
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(tick)):
		}
	}
}

// serve keeps trying for the tick's whole minute, until someone has claimed each job. A tick therefore survives
// a move of the leader or of the database writer.
func (d *daemon) serve(ctx context.Context, t table, tick time.Time) {
	if d.following.Load() { // the leader goes first, and the rest do not all ask at once
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(tick.Add(time.Second + mathrand.N(beatEvery)))):
		}
	}
	claim := rand.Text()
	for open := t.due(tick); len(open) > 0 && time.Since(tick) < time.Minute && ctx.Err() == nil; {
		var still []job
		for _, j := range open {
			if winner, err := d.claim(j, tick, claim); err != nil {
				still = append(still, j)
			} else if winner == claim {
				d.running.Go(func() { d.run(t, j) })
			}
		}
		if open = still; len(open) > 0 {
			time.Sleep(time.Second)
		}
	}
}

// claim returns the claim that holds the tick. Reading it back settles an insert whose reply was lost.
func (d *daemon) claim(j job, tick time.Time, claim string) (winner string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // a stop must not part a claim from its run
	defer cancel()
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	// A tick from before the cluster was founded may have run on the data that it replaced.
	_, err = conn.ExecContext(ctx, `INSERT IGNORE INTO primetime.cron_ticks (due, job, node, claim)
		SELECT ?, ?, node, ? FROM primetime.cron_leader, primetime.setup WHERE node = ? AND founded < ?`, tick.Unix(), j.Name, claim, d.self, tick.Unix())
	if err == nil {
		err = conn.QueryRowContext(ctx, "SELECT claim FROM primetime.cron_ticks WHERE due = ? AND job = ?", tick.Unix(), j.Name).Scan(&winner)
	}
	return winner, err
}

func (d *daemon) run(t table, j job) {
	log.Printf("%s started", j.Name)
	output := &tail.Buffer{Limit: mailedBytes}
	err := app.RunLive(context.Background(), j.Run, io.MultiWriter(output, os.Stdout))
	switch subject := fmt.Sprintf("Cron job %s on %s", j.Name, d.self); {
	case err != nil:
		log.Printf("%s failed: %v", j.Name, err)
		report(t, fmt.Sprintf("%s failed (%v)", subject, err), fmt.Sprintf("%s\n\nThe job ended with %v.", output, err))
	case output.String() != "":
		report(t, subject, output.String())
	}
}

func report(t table, subject, body string) {
	if err := mail.Submit(t.Reports, subject, body); err != nil {
		log.Printf("mail %q: %v", subject, err)
	}
}

// audit has the leader report the ticks that nobody claimed, up to the one before this.
func (d *daemon) audit(ctx context.Context, t table, now time.Time) error {
	if len(t.jobs) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	var audited int64
	err := d.db.QueryRowContext(ctx, "SELECT audited FROM primetime.cron_leader WHERE node = ?", d.self).Scan(&audited)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	from := time.Unix(max(audited, now.Add(-auditSpan).Unix()), 0).Truncate(time.Minute).Add(time.Minute)
	var claimed string
	err = d.db.QueryRowContext(ctx, "SELECT IFNULL(GROUP_CONCAT(' ', due, '/', job, ' '), '') FROM primetime.cron_ticks WHERE due >= ?", from.Unix()).Scan(&claimed)
	if err != nil {
		return err
	}
	var missed []string
	for tick := from; tick.Before(now); tick = tick.Add(time.Minute) {
		for _, j := range t.due(tick) {
			if !strings.Contains(claimed, fmt.Sprintf(" %d/%s ", tick.Unix(), j.Name)) {
				missed = append(missed, tick.In(t.zone).Format("2006-01-02 15:04 MST  ")+j.Name)
			}
		}
	}
	if len(missed) > 0 {
		log.Printf("%d ticks were missed", len(missed))
		report(t, fmt.Sprintf("Cron missed %d ticks", len(missed)),
			"These did not run, because the leader or the database was down. They will not be run late.\n\n"+strings.Join(missed, "\n"))
	}
	_, err = d.db.ExecContext(ctx, "UPDATE primetime.cron_leader SET audited = GREATEST(audited, ?)", now.Add(-time.Minute).Unix())
	return err
}
