package sqldump

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// job is work for one connection. Its weight is the memory that it holds while it waits.
type job struct {
	line   int
	weight int64
	run    func(ctx context.Context, conn *sql.Conn) error
}

func execution(line int, query string) job {
	return job{line, int64(len(query)), func(ctx context.Context, conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, query)
		return err
	}}
}

type lane struct {
	jobs    chan job
	backlog atomic.Int64
}

// lanes run jobs on several connections, each in order. The reader gets ahead of them by no more than the budget,
// which is what lets one table load while the next is read.
type lanes struct {
	ctx     context.Context // ends at the first failure
	all     []*lane
	limit   int64
	budget  *semaphore.Weighted
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

// jobOverhead is added to each job's weight, and so bounds how many can wait.
const jobOverhead = 1 << 10

func openLanes(ctx context.Context, db *sql.DB, count int, budget int64) (*lanes, error) {
	ls := &lanes{limit: budget, budget: semaphore.NewWeighted(budget)}
	ls.ctx, ls.stop = context.WithCancelCause(ctx)
	for range count {
		conn, err := db.Conn(ctx)
		if err != nil {
			ls.close()
			return nil, err
		}
		l := &lane{jobs: make(chan job, budget/jobOverhead)}
		ls.all = append(ls.all, l)
		ls.running.Go(func() {
			defer conn.Close()
			for j := range l.jobs {
				if err := j.run(ls.ctx, conn); err != nil {
					ls.stop(atLine(j.line, err))
				}
				l.backlog.Add(-j.weight)
				ls.budget.Release(j.weight)
			}
		})
	}
	return ls, nil
}

func atLine(line int, err error) error {
	if line == 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// send does nothing after a failure, which err then returns.
func (ls *lanes) send(to *lane, j job) {
	j.weight = min(j.weight+jobOverhead, ls.limit)
	if ls.budget.Acquire(ls.ctx, j.weight) == nil {
		to.backlog.Add(j.weight)
		to.jobs <- j
	}
}

func (ls *lanes) broadcast(j job) {
	for _, l := range ls.all {
		ls.send(l, j)
	}
}

func (ls *lanes) idlest() *lane {
	best := ls.all[0]
	for _, l := range ls.all {
		if l.backlog.Load() < best.backlog.Load() {
			best = l
		}
	}
	return best
}

// drain waits until every job has run.
func (ls *lanes) drain() {
	if ls.budget.Acquire(ls.ctx, ls.limit) == nil {
		ls.budget.Release(ls.limit)
	}
}

func (ls *lanes) err() error { return context.Cause(ls.ctx) }

func (ls *lanes) close() {
	ls.stop(nil)
	for _, l := range ls.all {
		close(l.jobs)
	}
	ls.running.Wait()
}
