package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

const maxLogLines = 100_000

// LogOptions choose what Logs shows.
type LogOptions struct {
	Lines   int
	Follow  bool
	Service string
}

// LogServices lists the names that LogOptions.Service takes.
func LogServices() []string {
	return []string{
		"app", "worker", "cron", "queue", "haproxy", "room", "steward", "nginx", "varnish", "postfix", "mariadb", "monitor", "database-proxy",
		"replica", "backups", "shared", "redis", "memcached", "watch", "rehearsal",
	}
}

// LogLine is one entry of a node's journal.
type LogLine struct {
	Time    time.Time `json:"time"`
	Node    string    `json:"node"`
	Source  string    `json:"source"`
	Message string    `json:"message"`
}

// journalText is a string, which the journal gives as an array of bytes unless it is printable.
type journalText string

func (t *journalText) UnmarshalJSON(data []byte) error {
	var raw []byte
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	err := json.Unmarshal(data, &raw)
	*t = journalText(strings.ReplaceAll(strings.ToValidUTF8(string(raw), "?"), "\x1b", "^["))
	return err
}

// Logs shows the machines' journals. A node that does not answer is a warning, unless none does.
func (f *Fleet) Logs(ctx context.Context, machines []stacks.Machine, options LogOptions, show func(LogLine)) error {
	if options.Lines < 0 || options.Lines > maxLogLines {
		return fault.Usage("--lines takes 0 to %d; for more, run journalctl with `primetime exec`", maxLogLines)
	}
	if slices.ContainsFunc(f.state().Settings.Config.Services, func(s config.Service) bool { return s.Name == options.Service }) {
		f.warn("service %s logs as app, together with the app's other processes", options.Service)
		options.Service = "app"
	}
	if options.Service != "" && !slices.Contains(LogServices(), options.Service) {
		return fault.Usage("there is no service %q; choose from: %s", options.Service, strings.Join(LogServices(), ", "))
	}
	var mu sync.Mutex
	var gathered []LogLine
	read := func(ctx context.Context, machine stacks.Machine) (heard bool, err error) {
		err = f.readJournal(ctx, machine.Name, shell.Join(journalCommand(options)...), func(line LogLine) {
			mu.Lock()
			defer mu.Unlock()
			if options.Follow {
				show(line)
			} else {
				gathered = append(gathered, line)
			}
		})
		if options.Follow && ctx.Err() != nil {
			return true, nil
		} else if err != nil && len(machines) > 1 {
			f.warn("%s: %v", machine.Name, err)
		}
		return err == nil, about(machine.Name, err)
	}
	var heard []bool
	var err error
	if options.Follow {
		heard, err = wait.Map(machines, func(machine stacks.Machine) (bool, error) { return read(ctx, machine) })
	} else {
		heard, err = f.round(ctx, look, machines, read)
	}
	slices.SortStableFunc(gathered, func(a, b LogLine) int { return a.Time.Compare(b.Time) })
	for _, line := range gathered {
		show(line)
	}
	if slices.Contains(heard, true) {
		return nil
	}
	return err
}

func journalCommand(options LogOptions) []string {
	args := []string{"journalctl", nodeapi.AllJournals, "--output=json", "--all", "--output-fields=MESSAGE,SYSLOG_IDENTIFIER", fmt.Sprintf("--lines=%d", options.Lines)}
	if name := options.Service; name != "" {
		args = append(args, "--unit="+name+".service", "--unit=primetime-"+name+"*") // the first need not exist
	}
	if options.Follow {
		args = append(args, "--follow")
	}
	return args
}

func (f *Fleet) readJournal(ctx context.Context, name, line string, visit func(LogLine)) error {
	return relay.Pipe(func(w io.Writer) error {
		return f.Host(name).Run(ctx, remote.Command{Line: line, Stdout: w})
	}, func(r io.Reader) error {
		return eachJSON(r, func(entry struct {
			Time    int64       `json:"__REALTIME_TIMESTAMP,string"`
			Source  journalText `json:"SYSLOG_IDENTIFIER"`
			Message journalText `json:"MESSAGE"`
		}) error {
			visit(LogLine{time.UnixMicro(entry.Time), name, string(entry.Source), string(entry.Message)})
			return nil
		})
	})
}

func eachJSON[T any](r io.Reader, visit func(T) error) error {
	for decoder := json.NewDecoder(r); ; {
		var value T
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(value); err != nil {
			return err
		}
	}
}
