package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/topology"
)

func (c *cli) validate() *cobra.Command {
	return &cobra.Command{
		Use: "validate", Short: "Check the config and the files that it names", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			type verdict struct {
				Valid    bool             `json:"valid"`
				Problems config.Problems  `json:"problems"`
				Warnings []config.Problem `json:"warnings,omitempty"`
				Config   *config.Config   `json:"config,omitempty"`
			}
			project, err := c.project()
			if problems, listed := errors.AsType[config.Problems](err); listed && c.json {
				return errors.Join(err, c.report(verdict{Problems: problems}, nil))
			} else if err != nil {
				return err
			}
			c.runbooks() // which warns of any that cannot be read
			for _, step := range project.Steps() {
				if time.Since(step.At) > 0 {
					c.progress.Warn(fleet.Describe(step) + " is in the past; unless the fleet already has it, it will never run")
				}
			}
			return c.reportLine(verdict{true, config.Problems{}, project.Warnings, &project.Config},
				"%s is valid: fleet %s on %s, with %d balancer, %d web and %d db nodes, %s and %s.",
				c.file, project.Name, project.Provider.Kind, project.Balancer.Nodes, project.Web.Nodes, project.Pools()[topology.Group{Role: topology.DB}].Nodes,
				plural(len(project.Cron), "cron job"), plural(len(project.Secrets), "secret"))
		},
	}
}
