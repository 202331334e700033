package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/version"
)

func (c *cli) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version, and what it was built for", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return c.reportLine(struct {
				Version  string `json:"version"`
				Platform string `json:"platform"`
			}{version.Primetime, platform}, "primetime %s %s", version.Primetime, platform)
		},
	}
}
