package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/store"
)

func (c *cli) down() *cobra.Command {
	var options fleet.DownOptions
	command := &cobra.Command{
		Use: "down", Short: "Save the data, prove the copy, and destroy the fleet", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return c.runDown(command, options) },
	}
	command.Flags().StringVar(&options.BackupDir, "backup-dir", "", "the `FOLDER` for the backup (default: backups, beside the config)")
	discardFlag(command, &options.Discard)
	return command
}

func (c *cli) runDown(command *cobra.Command, options fleet.DownOptions) error {
	type result struct {
		Name   string `json:"name"`
		Backup string `json:"backup,omitempty"`
	}
	ctx := command.Context()
	access, err := c.access(command, locked)
	if err != nil {
		return err
	}
	name := access.Location.Name
	question := fmt.Sprintf("Close %s, save its data and destroy its nodes?", name)
	if options.Discard {
		question = fmt.Sprintf("Destroy %s, and lose whatever cannot be saved?", name)
	}
	var backup string
	f, err := fleet.Open(access)
	switch lost, isLost := errors.AsType[*store.LostError](err); {
	case errors.Is(err, store.ErrNoFleet):
		return c.reportLine(result{Name: name}, "Nothing to do: there is no fleet named %s here.", name)
	case isLost && options.Discard:
		if err = c.confirm(ctx, question); err == nil {
			err = fleet.DestroyLost(ctx, access, lost)
		}
	case err == nil:
		defer f.Close()
		if err = c.confirm(ctx, question); err == nil {
			backup, err = f.Down(ctx, options)
		}
	}
	switch {
	case err != nil:
		return err
	case backup == "":
		return c.reportLine(result{Name: name}, "%s is gone. No backup was written.", name)
	}
	return c.reportLine(result{name, backup}, "%s is gone, and its data is saved. To bring it back:\n  primetime up --restore %s", name, shell.Join(backup))
}
