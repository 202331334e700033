package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/timetable"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

func (x *examiner) isLocal() bool { return x.settings.Config.Provider.Kind == config.Local }

func (x *examiner) noteSymptoms(e *examination, remedy string, about func(health.Subject) bool) {
	for _, symptom := range x.status.Symptoms {
		if about(symptom.Subject) {
			e.note(NoGo, remedy, "%s", symptom)
		}
	}
}

func (x *examiner) nodes(_ context.Context, e *examination) error {
	x.noteSymptoms(e, "see `primetime runbook suggest`", func(s health.Subject) bool {
		return s != health.Disk && s != health.Cron && s != health.Mail && s != health.Backup
	})
	if x.status.Emergency {
		e.note(NoGo, "run `primetime emergency off`", "the site is closed by the emergency page")
	}
	e.otherwise("all %d nodes are healthy, on release %s", len(x.status.Nodes), x.status.Release)
	return nil
}

func (x *examiner) cron(_ context.Context, e *examination) error {
	x.noteSymptoms(e, "run `primetime runbook run cron-leader-lost`", func(s health.Subject) bool { return s == health.Cron })
	if x.seen.leader() == "" && len(e.findings) == 0 {
		return errNoWriter
	}
	e.otherwise("%s leads, and is running", x.seen.leader())
	return nil
}

func (x *examiner) disk(_ context.Context, e *examination) error {
	x.noteSymptoms(e, "run `primetime runbook run disk-full`, or use a larger size", func(s health.Subject) bool { return s == health.Disk })
	measured := slices.DeleteFunc(slices.Clone(x.status.Nodes), func(node NodeStatus) bool { return node.Vitals == nil })
	if len(measured) == 0 {
		return errors.New("no node gives its vitals; `primetime up` starts their watchers")
	}
	fullest := slices.MinFunc(measured, func(a, b NodeStatus) int { return cmp.Compare(a.Vitals.Disk.Spare(), b.Vitals.Disk.Spare()) })
	if disk := fullest.Vitals.Disk; len(e.findings) == 0 && disk.Spare() < 2 {
		e.note(Caution, "use a larger size; a night's logs and rows can fill that", "%s has %s free on %s", fullest.Name, humanize.Bytes(disk.Free), disk.Path)
	}
	e.otherwise("the fullest is %s, with %s free", fullest.Name, humanize.Bytes(fullest.Vitals.Disk.Free))
	return nil
}

// clocks counts only what the round trip cannot explain.
func (x *examiner) clocks(ctx context.Context, e *examination) error {
	const tolerance = 2 * time.Second
	machines := slices.DeleteFunc(slices.Clone(x.Inventory().Machines), func(machine stacks.Machine) bool { return x.seen.silent(machine.Name) })
	skews, err := wait.Map(machines, func(machine stacks.Machine) (time.Duration, error) {
		var output strings.Builder
		before := time.Now()
		err := x.Host(machine.Name).Run(ctx, remote.Command{Line: "date +%s%N", Stdout: &output})
		nanoseconds, badDate := strconv.ParseInt(strings.TrimSpace(output.String()), 10, 64)
		theirs := time.Unix(0, nanoseconds)
		return max(0, time.Until(theirs)) + min(0, theirs.Sub(before)), about(machine.Name, cmp.Or(err, badDate))
	})
	if err != nil || len(skews) == 0 {
		return err
	}
	usual := slices.Sorted(slices.Values(skews))[len(skews)/2]
	for i, skew := range skews {
		if (skew - usual).Abs() > tolerance {
			e.note(NoGo, "see `primetime exec "+machines[i].Name+" -- timedatectl`; cron, passes and sessions all go by the clock", "the clock of %s is %s off the others'", machines[i].Name, (skew - usual).Round(time.Second))
		}
	}
	if usual.Abs() > tolerance {
		e.note(Caution, "set whichever is wrong; the schedule goes by the clock of the machine that runs it", "the fleet's clocks are %s off this machine's", usual.Round(time.Second))
	}
	e.otherwise("all %d agree with this machine's to within %s", len(machines), tolerance)
	return nil
}

func (x *examiner) connections(_ context.Context, e *examination) error {
	if len(x.web) == 0 || x.settings.Config.Database.External {
		e.note(Unmeasured, "", "the database is external, or no web node serves")
		return nil
	}
	node := x.describe(x.web[0].Name)
	node.Counts[mainWeb] = max(node.Counts[mainWeb], x.settings.Config.PeakWeb())
	budget := node.Budget()
	if cause, remedy, short := strings.Cut(budget.Shortfall(), "; "); short {
		e.note(map[bool]Grade{true: NoGo, false: Caution}[budget.Processes > budget.Limit], remedy, "at %d web nodes %s", node.Counts[mainWeb], cause)
	}
	e.otherwise("at %d web nodes, up to %d processes with %d each fit the database's %d", node.Counts[mainWeb], budget.Processes, budget.Pool, budget.Limit)
	return nil
}

// eventEnds is the schedule's last step, or without one the ten days that an event is prepared in.
func (x *examiner) eventEnds() time.Time {
	if steps := x.timedSteps(&x.settings.Config); len(steps) > 0 && time.Until(steps[len(steps)-1].At) > 0 {
		return steps[len(steps)-1].At
	}
	return time.Now().AddDate(0, 0, 10)
}

func (x *examiner) certificate(_ context.Context, e *examination) error {
	c := x.settings.Config
	if !c.TLS.On() || c.TLS.ACME != nil && !c.UsesACME() {
		if !x.isLocal() && x.settings.CDN == nil && len(c.TrustedProxies) == 0 {
			e.note(NoGo, "set domain and tls, and run `primetime up`", "the site has no TLS, so browsers will warn at its forms")
		}
		e.otherwise("this fleet serves no TLS of its own")
		return nil
	}
	var expires time.Time
	for _, balancer := range x.Inventory().Role(topology.Balancer) {
		switch served := x.seen[balancer.Name].Certificate; {
		case served == nil || served.Missing:
			e.note(NoGo, "see `primetime tls status`", "%s has no certificate for %s", balancer.Name, some(c.Names()))
		case served.Expires.Before(x.eventEnds()) && (!c.UsesACME() || served.Problem != ""):
			e.note(NoGo, "replace it, or run `primetime tls renew`", "the certificate on %s expires on %s, before the event is over", balancer.Name, served.Expires.In(c.Zone()).Format(whenLayout))
		default:
			expires = served.Expires
		}
	}
	e.otherwise("every balancer has one for %s, valid until %s", some(c.Names()), expires.Format(time.DateOnly))
	return nil
}

func (x *examiner) dns(ctx context.Context, e *examination) error {
	c, public := x.settings.Config, slices.Collect(maps.Values(x.Inventory().Entry.Public))
	switch {
	case x.record.CDN != nil:
		dns, err := x.DNS(ctx)
		if err != nil {
			return err
		}
		for _, record := range dns.Others {
			e.note(NoGo, "run `primetime dns cutover` when it is time to move", "%s does not lead to the fleet", record)
		}
		for _, name := range c.Names() {
			if !slices.ContainsFunc(dns.Fleet, func(record cloudflare.Record) bool {
				return record.Name == name && slices.Contains(public, record.Content)
			}) && len(dns.Others) == 0 {
				e.note(NoGo, "run `primetime dns cutover`", "%s leads to no balancer", name)
			}
		}
	case x.isLocal():
		e.otherwise("a local fleet has no public name")
	case c.Domain == "":
		e.note(NoGo, "set domain, and run `primetime up`", "the site has no name, only the address %s", x.status.URL)
	case len(c.TrustedProxies) > 0:
		e.note(Unmeasured, "", "%s leads to a proxy of your own, which must pass visitors to %s", c.Domain, some(public))
	default:
		for _, name := range c.Names() {
			addresses, err := net.DefaultResolver.LookupHost(ctx, name)
			if remedy := "give it an A record for each of " + strings.Join(public, ", ") + ", and no other"; err != nil {
				e.note(NoGo, remedy, "%s does not resolve: %v", name, err)
			} else if strays := without(addresses, public...); len(strays) > 0 {
				e.note(NoGo, remedy, "%s leads to %s, which is no balancer", name, some(strays))
			}
		}
	}
	e.otherwise("DNS for %s leads to the balancers", some(c.Names()))
	return nil
}

func (x *examiner) mail(ctx context.Context, e *examination) error {
	x.noteSymptoms(e, "run `primetime runbook run mail-stuck`", func(s health.Subject) bool { return s == health.Mail })
	results := x.TestMail(ctx, "")
	for _, result := range results {
		if !result.Sent {
			e.note(NoGo, "check the mail section and the relay's password; `primetime mail test` tries again", "%s cannot send: %s", result.Node, result.Detail)
		}
	}
	if !x.fleet().CatchesMail() {
		e.otherwise("the relay took a mail from each of %d nodes", len(results))
	} else if !x.isLocal() {
		e.note(NoGo, "set mail.provider and run `primetime go-live`, then check again", "the app's mail is caught, and would never be delivered")
	}
	e.otherwise("the fleet's inbox took a mail from each of %d nodes", len(results))
	return nil
}

func (x *examiner) balancers(_ context.Context, e *examination) error {
	count := len(x.Inventory().Role(topology.Balancer))
	if count == 1 && !x.isLocal() {
		e.note(NoGo, "set balancer.nodes to 2, and run `primetime up`", "there is one balancer, and the site goes down with it")
	}
	if db := x.Inventory().Count(mainCluster); db == 1 && !x.isLocal() {
		e.note(Caution, "set database.nodes to 3, and run `primetime up`", "there is one database node, and the orders since the last backup go with it")
	}
	e.otherwise("the fleet has %d, on the %s provider", count, x.settings.Config.Provider.Kind)
	return nil
}

func (x *examiner) standby(_ context.Context, e *examination) error {
	if x.InStandby() {
		e.note(NoGo, "run `primetime go-live` once the old host's jobs have stopped", "THE FLEET IS IN STANDBY: no cron job or worker runs, and mail is caught")
	}
	e.otherwise("the fleet is live")
	return nil
}

func (x *examiner) quota(ctx context.Context, e *examination) error {
	if err := x.checkPeak(ctx, x.current()); err != nil {
		e.note(NoGo, "raising a quota can take days, so ask now", "%v", err)
	} else if x.settings.Config.Provider.Kind == config.Hetzner {
		e.note(Unmeasured, "compare it with Limits in the console, or scale to it once", "Hetzner shows its quota only once it is met; the peak is %d web nodes", max(x.record.Web, x.settings.Config.PeakWeb()))
	}
	e.otherwise("the provider has room for %d web nodes", max(x.record.Web, x.settings.Config.PeakWeb()))
	return nil
}

const backupCheck = "backup"

// backup restores each cluster's newest, beside the live data.
func (x *examiner) backup(ctx context.Context, e *examination) error {
	c := x.settings.Config
	if c.Database.External {
		e.note(Unmeasured, "", "the database is external, and so are its backups")
		return nil
	} else if c.Backups.Keep == 0 {
		e.note(NoGo, "set backups.keep, and run `primetime up`", "no backup is taken")
		return nil
	}
	stored, err := x.Backups(ctx)
	if err != nil {
		return err
	}
	for _, cluster := range c.Clusters() {
		for _, member := range x.Inventory().Group(cluster) {
			if problem := x.seen[member.Name].Database.BackupProblem; problem != "" {
				e.note(NoGo, "mend that; the next is tried within "+c.Backups.Every.D().String(), "the last backup on %s failed: %s", member.Name, problem)
			}
		}
		_, facts := x.seen.database(cluster)
		overdue := func(since time.Time) bool { return time.Since(since) > 2*c.Backups.Every.D()+5*time.Minute }
		at := slices.IndexFunc(stored, func(b nodeapi.StoredBackup) bool {
			return strings.HasPrefix(b.Name, x.backupPrefix()+"-"+cluster.Label()+"-"+x.fleet().BackupTag())
		})
		switch {
		case at < 0 && !overdue(time.Unix(facts.Founded, 0)):
			e.note(Caution, "check again after that", "the %s has no backup yet; the first is due at %s", cluster.Title(), time.Now().Truncate(c.Backups.Every.D()).Add(c.Backups.Every.D()).In(c.Zone()).Format("15:04 MST"))
		case at < 0 || overdue(stored[at].Taken):
			e.note(NoGo, "see `primetime logs db --service backups`", "the %s has no recent backup", cluster.Title())
		default:
			if report, err := x.restoreAside(ctx, stored[at].Name); err != nil {
				e.note(NoGo, "see `primetime logs db --service backups`, and check again after the next", "%s cannot be restored: %v", stored[at].Name, err)
			} else {
				e.note(Pass, "", "%s was restored aside, with %d rows and equal checksums", stored[at].Name, report.Rows)
			}
		}
	}
	if c.BackupBucket(x.settings.Secrets) == nil && !x.isLocal() {
		e.note(Caution, "set backups.to to a bucket", "the backups are kept on the database nodes, and go with them")
	}
	return nil
}

func (x *examiner) restoreAside(ctx context.Context, name string) (report nodeapi.LoadReport, err error) {
	dir, err := os.MkdirTemp("", "primetime-check-")
	if err != nil {
		return report, err
	}
	defer os.RemoveAll(dir)
	path, err := x.fetchBackupTo(ctx, name, dir)
	if err != nil {
		return report, err
	}
	archive, err := backup.Open(path)
	if err != nil {
		return report, errors.New(strings.ReplaceAll(err.Error(), path, "it"))
	}
	defer archive.Close()
	for _, dump := range dumpsOf(archive) {
		if node := x.seen.bystander(dump.cluster()); node != "" {
			return x.stage(ctx, node, dump, false, quietly)
		}
	}
	return report, errNoWriter
}

func (x *examiner) emergencyPage(ctx context.Context, e *examination) error {
	const remedy = "run `primetime up`"
	for _, balancer := range x.role(topology.Balancer) {
		if len(outdated(x.seen[balancer.Name].Facts, x.describe(balancer.Name).PageServer())) > 0 {
			e.note(NoGo, remedy, "the page on %s is missing, altered or not being served", balancer.Name)
		}
	}
	if x.record.CDN == nil {
		if !x.isLocal() {
			e.note(Caution, "add cdn to the config, for a page that needs no node", "only the balancers have the page")
		}
		e.otherwise("every balancer has it ready")
		return nil
	}
	if staged, err := x.cdn().Staged(ctx); err != nil {
		return err
	} else if !staged {
		e.note(NoGo, remedy, "the page is not staged at the CDN")
	}
	e.otherwise("it is ready on every balancer, and at the CDN as a %s", x.record.CDN.Site.Mechanism())
	return nil
}

func (x *examiner) alerts(_ context.Context, e *examination) error {
	if !x.settings.alertsReachPeople() {
		e.note(Caution, alertsRemedy, "alerts would reach nobody")
	}
	channels := x.fleet().Channels()
	e.otherwise("they go to %s%s", channels.To, map[bool]string{true: ", and to the webhook"}[channels.Webhook != ""])
	return nil
}

func (x *examiner) teardown(ctx context.Context, e *examination) error {
	schedule, err := x.Schedule()
	s, situationErr := x.situation()
	if err := cmp.Or(err, situationErr); err != nil {
		return err
	}
	step, tearsDown := s.Teardown()
	ahead := schedule.Autoscale != nil || slices.ContainsFunc(schedule.Steps, func(step ScheduledStep) bool { return step.At.After(s.Now) || step.Outcome == timetable.Due })
	if x.ScheduleDiffers(x.project) {
		e.note(NoGo, "run `primetime up`", "the config's event has edits that the fleet has not taken")
	}
	if ahead && !schedule.Armed {
		e.note(NoGo, "run `primetime schedule install`", "no timer has run the schedule in the last %.0f minutes, so nothing will act on it", timerLife.Minutes())
	}
	if !tearsDown {
		if !x.isLocal() {
			e.note(Caution, "add a step with down: true to event.schedule", "no teardown is scheduled, so the fleet bills until someone remembers")
		}
		e.otherwise("none is scheduled, and a local fleet costs nothing")
		return nil
	}
	if _, err := x.openTeardownPlace(ctx); err != nil {
		cause, remedy, _ := strings.Cut(err.Error(), "; ")
		e.note(NoGo, remedy, "%s", cause)
	}
	e.otherwise("%s is armed by the %s, with its backup going to %s", Describe(step), schedule.Timer.Who, schedule.BackupTo)
	return nil
}
