package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/load"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// inspected is one cluster's inspection.
type inspected struct {
	nodeapi.Inspected
	cluster topology.Group
}

func (i inspected) table(name string) string {
	if i.cluster == mainCluster {
		return name
	}
	return name + " in the " + i.cluster.Title()
}

var errNoApp = errors.New("no web node serves the app")

// unseen notes a database that Primetime may not look into.
func (x *examiner) unseen(e *examination) bool {
	if len(x.inspected) == 0 {
		e.note(Unmeasured, "", "the database is external, or could not be inspected")
	}
	return len(x.inspected) == 0
}

func (x *examiner) writes(ctx context.Context, e *examination) error {
	if len(x.web) == 0 {
		return errNoApp
	}
	inspection := nodeapi.Inspection{Accounts: x.fleet().Accounts(), Web: x.web[0].Address}
	for _, path := range x.paths {
		inspection.Pages = append(inspection.Pages, nodeapi.PageRequest{Origin: x.Origin(), Path: path})
	}
	for _, cluster := range x.settings.Config.Clusters() {
		writer, facts := x.seen.database(cluster)
		if !facts.Writer {
			return errNoWriter
		}
		found, err := x.Host(writer).Call(ctx, nodeapi.Inspect, inspection)
		if err != nil {
			return about(writer, err)
		}
		one := inspected{found, cluster}
		x.inspected = append(x.inspected, one)
		for _, write := range found.Writes {
			e.note(NoGo, "write nothing until a visitor acts; keep sessions in a signed cookie or in Redis, and count views in the browser",
				"each anonymous view of %s changes %.1f rows of table %s, which every database node must commit", write.Path, write.Rows, one.table(write.Table))
		}
	}
	if !x.unseen(e) {
		e.otherwise("%d anonymous views each of %s changed no table", nodeapi.Views, some(x.paths))
	}
	return nil
}

func cookieNames(cookies []string) (names []string) {
	for _, cookie := range cookies {
		name, _, _ := strings.Cut(cookie, "=")
		names = with(names, name)
	}
	return names
}

func (x *examiner) sessions(ctx context.Context, e *examination) error {
	if len(x.web) == 0 {
		return errNoApp
	}
	kinds := roles.KindsOf(x.settings.Config.Cache, x.paths)
	for _, path := range x.paths {
		page, err := x.Page(ctx, x.web[0].Name, path, "")
		if err != nil {
			return err
		}
		names := cookieNames(page.Cookies)
		if grade := map[bool]Grade{true: NoGo, false: Caution}[kinds[path] == nodeapi.Page]; len(names) > 0 && kinds[path] != nodeapi.CookielessPage {
			e.note(grade, "start a session only at sign-in or the cart; if the page does not need the cookie, list it in cache.drop_cookies",
				"%s gives each anonymous visitor the cookie %s, after which no cache can serve that visitor a page", path, some(names))
		}
	}
	e.otherwise("no cookie reaches an anonymous visitor from %s", some(x.paths))
	return nil
}

func (x *examiner) localState(ctx context.Context, e *examination) error {
	if len(x.web) == 0 {
		return errNoApp
	}
	began, first := time.Now(), x.web[0].Name
	for _, path := range x.paths {
		if err := x.followSession(ctx, e, path); err != nil {
			return err
		}
	}
	for range nodeapi.Views {
		if _, err := x.Page(ctx, first, "/", ""); err != nil {
			return err
		}
	}
	fresh, err := x.Host(first).Call(ctx, nodeapi.StrayFiles, time.Since(began))
	if err != nil {
		return about(first, err)
	} else if len(fresh) >= nodeapi.Views {
		e.note(NoGo, sessionRemedy, "each anonymous view leaves a file that only its own node has, such as %s on %s", fresh[0], first)
		return nil
	}
	strays, err := wait.Map(x.web, func(machine stacks.Machine) ([]string, error) {
		files, err := x.Host(machine.Name).Call(ctx, nodeapi.StrayFiles, 0)
		return files, about(machine.Name, err)
	})
	for i, files := range strays {
		// What every node has, the app made as it started.
		own := slices.DeleteFunc(slices.Clone(files), func(file string) bool {
			return len(strays) > 1 && !slices.ContainsFunc(strays, func(other []string) bool { return !slices.Contains(other, file) })
		})
		if grade := Caution; len(own) > 0 {
			if slices.ContainsFunc(own, func(file string) bool { return !strings.HasPrefix(file, "tmp/") && !path.IsAbs(file) }) && len(strays) > 1 {
				grade = NoGo
			}
			e.note(grade, "list the folder in app.shared, or keep such files in a bucket; as it is they go with the next deploy", "the app has written %s on %s alone", some(own), x.web[i].Name)
		}
	}
	e.otherwise("the app has written no file outside its kept folders, and no session was seen to depend on its node")
	return err
}

const sessionRemedy = "keep sessions in a signed cookie, in Redis or in the database, with one key for all nodes"

// followSession takes a new visitor's cookies to the same node and to another. One that issues them afresh where the
// first did not has never heard of them.
func (x *examiner) followSession(ctx context.Context, e *examination, path string) error {
	page, err := x.Page(ctx, x.web[0].Name, path, "")
	if err != nil || len(page.Cookies) == 0 || len(x.web) < 2 {
		return err
	}
	replaced, err := wait.Map(x.web[:2], func(machine stacks.Machine) ([]string, error) {
		again, err := x.Page(ctx, machine.Name, path, strings.Join(page.Cookies, "; "))
		return cookieNames(without(again.Cookies, page.Cookies...)), err
	})
	if unknown := without(replaced[1], replaced[0]...); err == nil && len(unknown) > 0 && len(e.findings) == 0 {
		e.note(NoGo, sessionRemedy, "%s does not know the session (%s) that %s began at %s, so visitors would lose their carts", x.web[1].Name, some(unknown), x.web[0].Name, path)
	}
	return err
}

func (x *examiner) caching(ctx context.Context, e *examination) error {
	kinds, origin := roles.KindsOf(x.settings.Config.Cache, x.paths), x.Origin()
	for _, path := range x.paths {
		machines := x.Inventory().Group(roles.GroupFor(x.settings.Config.Services, path))
		at := slices.IndexFunc(machines, func(machine stacks.Machine) bool { return x.seen[machine.Name].Web.Serving })
		if at < 0 {
			return errNoApp
		}
		// A page that is not listed is tried as if it were. No visitor's request would look in the cache for it.
		name, warming := machines[at].Name, nodeapi.Warming{Origins: []string{origin}, Paths: map[string]nodeapi.CacheKind{path: cmp.Or(kinds[path], nodeapi.Page)}}
		warmed, err := x.Host(name).Call(ctx, nodeapi.WarmNode, warming)
		if err != nil {
			return about(name, err)
		}
		page, err := x.Page(ctx, name, path, "")
		reason, varies := warmed.Refused[origin+path], strings.ToLower(strings.Join(page.Header.Values("Vary"), ","))
		switch {
		case err != nil:
			return err
		case page.Code >= http.StatusInternalServerError:
			e.note(NoGo, "see `primetime logs web --service app`", "%s answers %d", path, page.Code)
		case page.Code >= http.StatusBadRequest && slices.Contains(x.named, path):
			e.note(NoGo, "correct the path, or see `primetime logs web --service app`", "%s answers %d", path, page.Code)
		case page.Code >= http.StatusBadRequest && kinds[path] == "":
			e.note(Caution, "name the pages that visitors will open, as in `primetime check /shop`", "%s answers %d, so the checks have seen only an error page there", path, page.Code)
		case kinds[path] == "" && reason == "":
			e.note(Caution, "if it is the same for every anonymous visitor, add it to cache.pages", "%s is not in cache.pages, so every view costs the app a request", path)
		case kinds[path] == "":
			e.note(Caution, "if it is the same for every anonymous visitor, mend that and add it to cache.pages", "%s is not in cache.pages, and could not be cached if it were: %s", path, reason)
		case reason != "":
			e.note(NoGo, "mend that in the app, or take the page out of cache.pages", "%s is in cache.pages, and cannot be cached: %s", path, reason)
		case strings.Contains(varies, "user-agent"):
			e.note(NoGo, "stop the app from sending Vary: User-Agent", "%s is cached apart for each kind of browser, because it varies by User-Agent", path)
		}
	}
	e.otherwise("the caches keep %s", some(x.paths))
	return nil
}

func (x *examiner) keys(_ context.Context, e *examination) error {
	if x.unseen(e) {
		return nil
	}
	tables := 0
	for _, i := range x.inspected {
		for _, t := range i.Tables {
			viewed := slices.ContainsFunc(i.Writes, func(write nodeapi.PageWrite) bool { return write.Table == t.Name })
			grade, busy := Caution, fmt.Sprintf("about %d rows", t.Rows)
			if tables++; viewed {
				grade, busy = NoGo, "written by every view"
			} else if t.Changed && t.Rows >= 1000 {
				grade, busy = NoGo, busy+", and being written"
			}
			switch {
			case t.Key == "" && t.Engine != memoryEngine && (grade == NoGo || t.Rows >= 1000):
				e.note(grade, "add an AUTO_INCREMENT primary key", "table %s (%s) has no primary key, so each other database node scans it for every row that changes", i.table(t.Name), busy)
			case t.RandomKey && (grade == NoGo || t.Rows >= 10_000):
				if !viewed { // it hurts only at the rate of page views
					grade = Caution
				}
				e.note(grade, "key it by AUTO_INCREMENT or a time-ordered id, or move it to Redis", "table %s (%s) has the random primary key %s, so each insert lands on another page of it", i.table(t.Name), busy, t.Key)
			}
		}
	}
	e.otherwise("none of the %d tables is busy with a random or missing primary key", tables)
	return nil
}

const memoryEngine = "MEMORY"

func (x *examiner) memoryTables(_ context.Context, e *examination) error {
	const remedy = "make it InnoDB: ALTER TABLE ... ENGINE=InnoDB"
	if x.unseen(e) {
		return nil
	}
	for _, i := range x.inspected {
		for _, t := range i.Tables {
			if t.Engine == memoryEngine && t.Fullness >= 0.5 {
				e.note(NoGo, remedy, "table %s is in memory, and %.0f%% full; once it is full every insert fails", i.table(t.Name), 100*t.Fullness)
			} else if t.Engine == memoryEngine {
				e.note(Caution, remedy, "table %s is in memory (%.0f%% full), so a change of writer empties it", i.table(t.Name), 100*t.Fullness)
			}
		}
	}
	e.otherwise("no table is kept in memory")
	return nil
}

func (x *examiner) queries(_ context.Context, e *examination) error {
	const manyRows, slow, manyCalls = 10_000, 250 * time.Millisecond, 100
	if x.unseen(e) {
		return nil
	}
	var all []nodeapi.PageQuery
	for _, i := range x.inspected {
		all = append(all, i.Queries...)
	}
	slices.SortFunc(all, func(a, b nodeapi.PageQuery) int {
		return cmp.Or(cmp.Compare(b.Rows, a.Rows), cmp.Compare(b.Took, a.Took))
	})
	describe := func(q nodeapi.PageQuery) string {
		return fmt.Sprintf("a view of %s reads %d rows in %.1f ms, by %.0f of: %.300s", q.Path, q.Rows, load.Milliseconds(q.Took), q.Calls, q.Text)
	}
	kinds := roles.KindsOf(x.settings.Config.Cache, x.paths)
	for _, q := range all {
		if len(e.findings) < 5 && (q.Rows >= manyRows || q.Took >= slow || q.Calls >= manyCalls) {
			e.note(map[bool]Grade{true: NoGo, false: Caution}[kinds[q.Path] == ""], "add an index, ask once in place of many times, or cache the result; a signed-in visitor's view is never cached", "%s", describe(q))
		}
	}
	if len(all) == 0 {
		e.otherwise("no view read from the database")
	} else {
		e.otherwise("the heaviest of %d kinds: %s", len(all), describe(all[0]))
	}
	return nil
}

// queues looks for jobs under the names of nodes that are gone, and under any name that no worker is started with.
func (x *examiner) queues(ctx context.Context, e *examination) error {
	const most = 12
	app := x.settings.Config.App
	names := slices.Sorted(maps.Keys(x.record.Incarnations))
	for _, i := range x.inspected {
		names = append(slices.Clone(i.Queues), names...)
		if app.Worker == "" && len(i.Queues) > 0 {
			e.note(NoGo, "set app.worker", "the database has jobs on the queue %s, and no worker is configured", some(i.Queues))
		}
	}
	for _, machine := range x.Inventory().Role(topology.Web) {
		if state, wanted := x.seen[machine.Name].Units[nodeapi.WorkerUnit]; wanted && state < nodeapi.Running {
			e.note(NoGo, "see `primetime logs "+machine.Name+" --service worker`", "the worker of queue %s is not running", machine.Name)
		}
	}
	if !config.UsesQueue(app.Worker) || !config.UsesQueue(app.PendingJobs) || len(x.web) == 0 {
		e.otherwise("no worker depends on its node's queue")
		return nil
	}
	var unserved []string
	for _, name := range append([]string{"default"}, names...) {
		if _, served := x.seen[name]; !served && name != "" && !strings.Contains(app.Worker, name) && !slices.Contains(unserved, name) && len(unserved) < most {
			unserved = append(unserved, name)
		}
	}
	for _, name := range unserved {
		due, err := x.Host(x.web[0].Name).Call(ctx, nodeapi.PendingJobs, name)
		if err != nil {
			return about(x.web[0].Name, err)
		}
		remedy := "enqueue on $QUEUE, or have app.worker serve that queue too"
		if strings.HasPrefix(name, x.Name()+"-") {
			remedy = fmt.Sprintf("run `primetime node jobs %s --move-to %s`", name, x.web[0].Name)
		}
		if due > 0 {
			e.note(NoGo, remedy, "no worker serves the queue %q, which has %d due", name, due)
		}
	}
	e.otherwise("no job is due on a queue without a worker; tried %s", some(unserved))
	return nil
}
