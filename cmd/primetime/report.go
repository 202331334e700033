package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/report"
	"github.com/primetime-cli/primetime/internal/userfs"
)

func outputFlag(command *cobra.Command, output *string) {
	command.Flags().StringVarP(output, "output", "o", "", "the page's `FILE` (default: in backups, beside the config)")
}

// pagePath fails before the work, not after it.
func pagePath(f *fleet.Fleet, output, kind string) (string, error) {
	if output == "" {
		return f.ReportPath("", kind)
	}
	if _, err := os.Stat(filepath.Dir(output)); err != nil {
		return "", fault.Usage("%w; create the folder first", err)
	} else if !strings.HasSuffix(strings.ToLower(output), ".html") {
		return "", fault.Usage("%s would be overwritten with a web page; give a name that ends in .html", output)
	}
	return output, nil
}

func (c *cli) eventReport() *cobra.Command {
	var output string
	command := &cobra.Command{
		Use: "report", Short: "Write the event so far as one web page: traffic, incidents, deploys and cost", Args: cobra.NoArgs,
		Example: "  primetime report --output night.html",
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			path, err := pagePath(f, output, "report.html")
			if err != nil {
				return err
			}
			event, err := f.Report(ctx)
			if err == nil {
				err = userfs.WriteStream(path, event.Write)
			}
			if err != nil {
				return err
			}
			return c.reportLine(struct {
				Report string `json:"report"`
				report.Totals
			}{path, event.Totals()}, "%s", path)
		}),
	}
	outputFlag(command, &output)
	return command
}
