package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/store"
)

func (c *cli) down() *cobra.Command {
	var options fleet.DownOptions
	var id string
	command := &cobra.Command{
		Use: "down", Short: "Save the data, prove the copy, and destroy the fleet", Args: cobra.NoArgs,
		Example: "  primetime down\n  primetime down --backup-dir ~/vault --dns-back",
		RunE:    func(command *cobra.Command, _ []string) error { return c.runDown(command, options, id) },
	}
	command.Flags().StringVar(&options.BackupDir, "backup-dir", "", "the `FOLDER` for the backup (default: backups, beside the config)")
	command.Flags().BoolVar(&options.DNSBack, "dns-back", false, "the old host has the final data, so lead DNS back to it")
	command.Flags().StringVar(&id, "fleet-id", "", "with --discard-data, destroy the fleet with this `ID`, whose state and key are lost")
	discardFlag(command, &options.Discard)
	return command
}

func (c *cli) runDown(command *cobra.Command, options fleet.DownOptions, id string) error {
	type result struct {
		Name string `json:"name"`
		fleet.Saved
	}
	ctx := command.Context()
	access, err := c.access(command, changing)
	if err != nil {
		return err
	}
	name := access.Location.Name
	question := fmt.Sprintf("Close %s, save its data and destroy its nodes?", name)
	if options.Discard {
		question = fmt.Sprintf("Destroy %s, and lose whatever cannot be saved?", name)
	}
	var saved fleet.Saved
	access.LeaveLost = options.Discard
	f, err := fleet.Open(ctx, access)
	switch lost, isLost := errors.AsType[*store.LostError](err); {
	case id != "" && (!options.Discard || !store.ValidID(id) || !errors.Is(err, store.ErrNoFleet)):
		if err == nil {
			f.Close()
		}
		return fault.Usage("--fleet-id needs --discard-data and the id that `primetime down` names, and is only for a config that has no fleet here")
	case id != "":
		var project *config.Project
		if project, err = c.project(); err == nil {
			err = c.confirm(ctx, "Destroy fleet "+id+" and all its data?")
		}
		if err == nil {
			err = fleet.Destroy(ctx, access, project.Provider, id)
		}
	case errors.Is(err, store.ErrNoFleet):
		if located, _ := config.Locate(c.file); located != nil {
			if err := fleet.RefuseNamesakes(ctx, access, located.Provider); err != nil {
				return err
			}
		}
		return c.reportLine(result{Name: name}, "Nothing to do: %v.", err)
	case isLost && options.Discard:
		if err = c.confirm(ctx, question); err == nil {
			err = fleet.DestroyLost(ctx, access, lost)
		}
	case err == nil:
		defer f.Close()
		if err = c.confirm(ctx, question); err == nil {
			err = act(ctx, f, changing, func(ctx context.Context) (err error) {
				saved, err = f.Down(ctx, options)
				return err
			})
		}
	}
	if saved.Report != "" && err == nil {
		c.progress.Println("The event's report is " + saved.Report + ", beside its logs.")
	}
	if saved.Parked && err == nil {
		c.progress.Warn("visitors get the CDN's emergency page. Once the old host has the final data, run `" + c.invocation() + " dns restore`")
	}
	switch {
	case err != nil:
		return err
	case saved.Backup == "":
		return c.reportLine(result{name, saved}, "%s is gone. No backup was written.", name)
	}
	redis := either(saved.RedisKeys > 0, plural(saved.RedisKeys, "Redis key")+", ", "")
	return c.reportLine(result{name, saved}, "%s is gone. Its backup holds %s with %s, %sand %s. To bring it back:\n  %s up --restore %s",
		name, plural(saved.Tables, "table"), plural(saved.Rows, "row"), redis, plural(saved.Files, "file"), c.invocation(), shell.Join(cmp.Or(saved.Stored, saved.Backup)))
}
