package main

import (
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
)

func (c *cli) schema() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the config's JSON Schema, for your editor", Args: cobra.NoArgs,
		Long:    "Print the config's JSON Schema. Editors that use the YAML language server find it by a first line of\n# yaml-language-server: $schema=primetime.schema.json",
		Example: "  primetime schema > primetime.schema.json",
		RunE: func(*cobra.Command, []string) error {
			schema, err := config.Schema()
			if err != nil {
				return err
			}
			c.json = true
			return c.report(schema, nil)
		},
	}
}
