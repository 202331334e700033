package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/store"
)

func (c *cli) dns() *cobra.Command {
	return parent("dns", "Move the site's names to the fleet, and back",
		&cobra.Command{Use: "status", Short: "Show where the names lead", Args: cobra.NoArgs, RunE: c.onFleet(looking, c.reportDNS)},
		&cobra.Command{Use: "cutover", Short: "Lead the names to the balancers, and record what that replaces", Args: cobra.NoArgs,
			RunE: c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
				err := f.CutOver(ctx, func(replacing []cloudflare.Record) error {
					question := "Send the site's visitors to " + f.Name() + "?"
					for _, record := range replacing {
						question = "This replaces " + record.String() + ".\n" + question
					}
					return c.confirm(ctx, question)
				})
				if err != nil {
					return err
				}
				return c.reportDNS(ctx, f, nil)
			})},
		&cobra.Command{Use: "restore", Short: "Put the replaced records back, even after down", Args: cobra.NoArgs, RunE: c.restoreDNS})
}

func (c *cli) restoreDNS(command *cobra.Command, args []string) error {
	const question = "Visitors will go back to the old host. Does it have the final data?"
	access, err := c.access(command, changing)
	if err != nil {
		return err
	}
	if _, err := store.Open(access.Location); !errors.Is(err, store.ErrNoFleet) {
		return c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if outdated := f.OutdatedExport(); outdated != nil { // no refusal: this is also the way out of a fleet that fails
				c.progress.Warn(outdated.Error())
			}
			if err := c.confirm(ctx, question); err != nil {
				return err
			}
			if err := f.RestoreDNS(ctx); err != nil {
				return err
			}
			return c.reportDNS(ctx, f, nil)
		})(command, args)
	}
	if project, err := config.Load(c.file); err == nil {
		// Even beside a copy here, or the bucket's would come back at the next event.
		if err := fleet.FetchParked(command.Context(), &project.Config, project.Secrets, access.Location); err != nil {
			if !fleet.IsParked(access.Location) {
				return err
			}
			c.progress.Warn(err.Error())
		}
	}
	result := struct {
		Restored bool `json:"restored"`
	}{fleet.IsParked(access.Location)}
	if !result.Restored {
		return c.reportLine(result, "Nothing to do: no fleet has left replaced records here.")
	}
	if err := c.confirm(command.Context(), question); err != nil {
		return err
	}
	if err := fleet.RestoreParked(command.Context(), access, true); err != nil {
		return err
	}
	return c.reportLine(result, "DNS leads to the old host again, and the zone is as it was.")
}

func (c *cli) reportDNS(ctx context.Context, f *fleet.Fleet, _ []string) error {
	dns, err := f.DNS(ctx)
	if err != nil {
		return err
	}
	return c.report(dns, func(w io.Writer) {
		fmt.Fprintln(w, "NAME\tTYPE\tCONTENT\tNOTES")
		rows := func(records []cloudflare.Record, note string) {
			for _, record := range records {
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", record.Name, record.Type, record.Content, either(record.Content == cloudflare.Nowhere, "parked on the CDN's page", note))
			}
		}
		rows(dns.Fleet, "a balancer")
		rows(dns.Others, "not the fleet")
		rows(dns.Replaced, "replaced; `dns restore` puts it back")
	})
}
