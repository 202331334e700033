package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

// loading makes a verb that replaces data.
func (c *cli) loading(command *cobra.Command, load func(context.Context, *fleet.Fleet, fleet.LoadOptions) (fleet.Loaded, error)) *cobra.Command {
	var options fleet.LoadOptions
	command.Args = cobra.ExactArgs(1)
	command.Flags().BoolVar(&options.CheckOnly, "check", false, "load it aside on the fleet and report on it, and leave the live data alone")
	discardFlag(command, &options.Discard)
	command.RunE = c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
		options.Confirm, options.Unattended = c.asker(ctx), c.yes || !onTerminal()
		loaded, err := load(ctx, f, options)
		if err != nil {
			return err
		}
		loaded.Notes = append([]string{}, loaded.Notes...)
		outcome := either(options.CheckOnly, "It holds %s with %s, and loads whole. Nothing was changed.", "Loaded %s with %s.")
		return c.reportLine(loaded, outcome+"%s", plural(loaded.Tables, "table"), plural(int(loaded.Rows), "row"),
			either(loaded.Backup != "", " What it replaced is in "+loaded.Backup, ""))
	})
	return command
}

func (c *cli) dbRestore() *cobra.Command {
	command := &cobra.Command{
		Use: "restore BACKUP", Short: "Put back the databases of a backup: a file, or one that `db backups` lists",
		Example: "  primetime db restore backups/shop-20270308-150000.primetime.zip --check",
	}
	return c.loading(command, func(ctx context.Context, f *fleet.Fleet, options fleet.LoadOptions) (fleet.Loaded, error) {
		return f.RestoreDatabases(ctx, command.Flags().Arg(0), options)
	})
}

func (c *cli) dbImport() *cobra.Command {
	var shard string
	command := &cobra.Command{
		Use: "import FILE|-|mysql://USER@HOST/DATABASE", Short: "Replace the database with a dump, or with the old server's data",
		Example: "  primetime db import --check shop.sql.gz\n  ssh old-host mysqldump --single-transaction --routines --events shop | primetime db import - --yes\n  primetime db import mysql://root@old-host:3306/shop",
	}
	return c.loading(shardFlag(command, &shard), func(ctx context.Context, f *fleet.Fleet, options fleet.LoadOptions) (fleet.Loaded, error) {
		dump, source, err := c.openDump(ctx, command.Flags().Arg(0))
		if err != nil {
			return fleet.Loaded{}, err
		}
		defer source.Close()
		dump.Shard = shard
		return f.Load(ctx, []fleet.Dump{dump}, options)
	})
}

func (c *cli) openDump(ctx context.Context, name string) (fleet.Dump, io.Closer, error) {
	if strings.Contains(name, "://") {
		return c.openServer(ctx, name)
	}
	file, dump := os.Stdin, fleet.Dump{Name: "standard input"}
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return dump, nil, fault.Usage("%w; give a dump, - for standard input, or the old server's mysql:// URL", err)
		}
		dump.Name = name
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return dump, nil, errors.Join(fault.Usage("%s is a folder; give a dump", name), file.Close())
	} else if err == nil && info.Mode().IsRegular() {
		dump.Size = info.Size()
	}
	dump.Read = func(_ context.Context, use func(io.Reader) error) error { return use(file) }
	return dump, file, nil
}

// openServer reaches the old server from this machine, since a new fleet is rarely let through its firewall.
func (c *cli) openServer(ctx context.Context, address string) (dump fleet.Dump, _ io.Closer, err error) {
	server, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"mysql", "mysql2", "mariadb"}, server.Scheme) || server.User == nil || len(server.Path) < 2 {
		return dump, nil, fault.Usage("that is not a server's URL; write it like mysql://user@host:3306/database, with signs percent-encoded")
	}
	password, given := server.User.Password()
	if !given {
		password, given = os.LookupEnv("MYSQL_PWD")
	}
	if !given && onTerminal() {
		fmt.Fprintf(os.Stderr, "Password for %s: ", server.User.Username())
		typed, err := term.ReadPassword(int(os.Stdin.Fd()))
		if fmt.Fprintln(os.Stderr); err != nil {
			return dump, nil, err
		}
		password = string(typed)
	}
	db := sqldump.Login{
		Network: "tcp", Address: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "3306")),
		User: server.User.Username(), Password: password, Database: server.Path[1:], TLS: "preferred",
	}.Open()
	dump.Name = server.Host + server.Path
	if err := db.PingContext(ctx); err != nil {
		return dump, nil, errors.Join(fmt.Errorf("cannot open %s: %w; check the URL, and give the password in MYSQL_PWD", dump.Name, err), db.Close())
	}
	dump.Read = func(ctx context.Context, use func(io.Reader) error) error {
		return relay.Pipe(func(w io.Writer) error {
			notes, err := sqldump.Dump(ctx, db, false, w)
			for _, note := range notes {
				c.progress.Warn(note)
			}
			return err
		}, use)
	}
	return dump, db, nil
}
