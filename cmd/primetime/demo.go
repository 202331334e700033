package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/examples"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/userfs"
)

func (c *cli) demo() *cobra.Command {
	return &cobra.Command{
		Use: "demo [FOLDER]", Short: "Write the sample shop to a folder, by default primetime-demo, and bring it up", Args: cobra.MaximumNArgs(1),
		Example: "  primetime demo\n  primetime demo ~/shop",
		RunE: func(command *cobra.Command, args []string) error {
			if !command.Flags().Changed("file") {
				c.file = filepath.Join(append(args, "primetime-demo")[0], "primetime.yaml")
			}
			if err := unpackShop(c.file); err != nil {
				return err
			}
			return c.onProject(changing, func(ctx context.Context, f *fleet.Fleet, project *config.Project) error {
				if _, err := f.Up(ctx, project, fleet.UpOptions{Confirm: c.asker(ctx)}); err != nil {
					return err
				}
				status := f.Status(ctx)
				return c.report(status, func(w io.Writer) { c.printTour(w, status) })
			})(command, nil)
		},
	}
}

// unpackShop leaves a folder that has a config as it is, so the user's edits survive a second run.
func unpackShop(file string) error {
	if _, err := os.Stat(file); err == nil {
		return nil
	}
	dir, shop := filepath.Dir(file), examples.Shop()
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fault.Usage("%s holds other files; name a new folder for the demo", dir)
	}
	return fs.WalkDir(shop, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return userfs.MkdirAll(filepath.Join(dir, name), 0o755)
		}
		content, err := fs.ReadFile(shop, name)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
		return userfs.Adopt(filepath.Join(dir, name))
	})
}

func (c *cli) printTour(w io.Writer, status fleet.Status) {
	printStatus(w, status)
	fmt.Fprintf(w, "\nThe shop is open at %s\nSign in, buy something and upload a photo. Then try:\n\n", status.URL)
	for _, idea := range [][2]string{
		{"mail inbox", "your receipt, and cron's sales report"},
		{"scale 8", "five more web nodes, with no failed request"},
		{"node kill " + status.Name + "-web-2", "the shop carries on"},
		{"up", "brings that node back"},
		{"emergency on", "then reload the page; `emergency off` ends it"},
		{"down", "saves the orders, then removes everything"},
	} {
		fmt.Fprintf(w, "  %s %s\t# %s\n", c.invocation(), idea[0], idea[1])
	}
}
