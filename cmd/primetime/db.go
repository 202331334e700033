package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) db() *cobra.Command {
	return parent("db", "Move data in and out, and bring a crashed database back",
		c.dbShell(), c.dbImport(), c.dbExport(), c.dbBackups(), c.dbRestore(), c.dbRecover())
}

func shardFlag(command *cobra.Command, shard *string) *cobra.Command {
	command.Flags().StringVar(shard, "shard", "", "the shard with this `NAME`, in place of the main database")
	return command
}

func (c *cli) dbShell() *cobra.Command {
	var shard string
	return shardFlag(&cobra.Command{
		Use: "shell [-- CLIENT-OPTION...]", Short: "Run SQL from standard input on the writer, as the app's user",
		Example: "  primetime db shell\n  echo 'SELECT COUNT(*) FROM orders' | primetime db shell -- --skip-column-names",
		RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			node, line, err := f.DatabaseShell(ctx, shard, args)
			if err != nil {
				return err
			}
			return passThrough(node, f.Host(node).Attach(ctx, line))
		}),
	}, &shard)
}

func (c *cli) dbBackups() *cobra.Command {
	return &cobra.Command{
		Use: "backups [NAME]", Short: "List the scheduled backups, or copy one to this machine", Args: cobra.MaximumNArgs(1),
		Example: "  primetime db backups\n  primetime db backups shop-db-d355f6-20270305-170000.primetime.zip",
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			if len(args) > 0 {
				path, err := f.FetchBackup(ctx, args[0])
				if err != nil {
					return err
				}
				return c.reportLine(struct {
					Backup string `json:"backup"`
				}{path}, "%s", path)
			}
			stored, err := f.Backups(ctx)
			if err != nil {
				return err
			} else if len(stored) == 0 {
				return c.reportLine(stored, "No scheduled backup has been taken yet.")
			}
			return c.report(stored, func(w io.Writer) {
				fmt.Fprintln(w, "BACKUP\tTAKEN\tSIZE\tKEPT ON")
				for _, b := range stored {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", b.Name, b.Taken.Local().Format(time.DateTime), humanize.Bytes(uint64(b.Bytes)), b.Place)
				}
			})
		}),
	}
}

func (c *cli) dbRecover() *cobra.Command {
	var discard bool
	command := &cobra.Command{
		Use: "recover", Short: "Restart a crashed cluster from its most advanced node", Args: cobra.NoArgs,
		Example: "  primetime db recover",
		RunE: c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			recovered, err := f.Recover(ctx, discard, c.asker(ctx))
			if err != nil {
				return err
			} else if c.json {
				return c.report(f.Status(ctx), nil)
			}
			return c.reportLine(nil, "%s", either(recovered, "The database is back.", "Nothing to recover: the database has its majority."))
		}),
	}
	command.Flags().BoolVar(&discard, "discard-data", false, "replace the nodes that do not answer, and lose any rows that only they have")
	return command
}

func (c *cli) asker(ctx context.Context) fleet.Confirm {
	return func(question string) error { return c.confirm(ctx, question) }
}
