package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
)

func (c *cli) uploads() *cobra.Command {
	var prefix string
	command := &cobra.Command{
		Use: "copy FOLDER", Short: "Copy files into the uploads bucket; run again, it sends only what is missing", Args: cobra.ExactArgs(1),
		Example: "  primetime uploads copy storage\n  primetime uploads copy wp-content/uploads --prefix wp-content/uploads",
		RunE: func(command *cobra.Command, args []string) error {
			return c.copyUploads(command.Context(), args[0], prefix)
		},
	}
	command.Flags().StringVar(&prefix, "prefix", "", "put the files below this `PATH` in the bucket")
	return parent("uploads", "Work with the bucket for the app's files", command)
}

// copyUploads needs no fleet, so the bulk can be moved days ahead.
func (c *cli) copyUploads(ctx context.Context, folder, prefix string) error {
	project, err := c.project()
	if err != nil {
		return err
	}
	if project.Uploads.Bucket == "" {
		return fault.Usage("%s names no bucket; add uploads: {bucket: NAME}", c.file)
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return fault.Usage("%s is not a folder; give the one that holds the uploads", folder)
	}
	store, err := project.Bucket(project.Uploads.Bucket+"/"+strings.Trim(prefix, "/"), project.Secrets).Open(project.Detours())
	if err != nil {
		return err
	}
	var outcome bucket.Copied
	var steps plan.Plan
	steps.Add(plan.Step{Node: "s3", Text: "copy " + folder + " to " + store.String(), Run: func(ctx context.Context, say plan.Say) (err error) {
		if err := store.Ensure(ctx); err != nil {
			return err
		}
		var said time.Time
		outcome, err = store.CopyFolder(ctx, folder, func(soFar bucket.Copied) {
			if time.Since(said) > 2*time.Second {
				said = time.Now()
				say("%s copied, %s", plural(soFar.Copied, "file"), humanize.Bytes(uint64(soFar.Bytes)))
			}
		})
		return err
	}})
	if err := steps.Run(ctx, c.progress); err != nil {
		return err
	}
	for _, name := range outcome.Skipped {
		c.progress.Warn(fmt.Sprintf("%q is left out: a bucket holds only plain files, with UTF-8 names of up to 1,024 bytes", name))
	}
	for _, name := range outcome.Clashes {
		c.progress.Warn(fmt.Sprintf("the bucket has another %q, which is kept", name))
	}
	err = c.reportLine(outcome, "Copied %s (%s); %d already there.", plural(outcome.Copied, "file"), humanize.Bytes(uint64(outcome.Bytes)), outcome.Present)
	if left := len(outcome.Skipped) + len(outcome.Clashes); left > 0 {
		return fault.Refused("the bucket lacks %s of the folder; see the warnings", plural(left, "file"))
	}
	return err
}
