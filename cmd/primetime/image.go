package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/image"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/stacks"
)

func (c *cli) image() *cobra.Command {
	return parent("image", "Build, list and prune golden images",
		&cobra.Command{Use: "build", Short: "Build the layers that are not cached", Args: cobra.NoArgs, RunE: c.buildImage},
		&cobra.Command{
			Use: "list", Short: "List the cached layers", Args: cobra.NoArgs,
			RunE: c.onImages(stacks.Images.List, "No layer is cached."),
		},
		&cobra.Command{
			Use: "prune", Short: "Remove the layers that no fleet uses, and list them", Args: cobra.NoArgs,
			RunE: c.onImages(stacks.Images.Prune, "Every layer is in use."),
		})
}

func (c *cli) buildImage(command *cobra.Command, _ []string) error {
	project, err := c.project()
	if err != nil {
		return err
	}
	images, err := platform(project.Provider.Kind)
	if err != nil {
		return err
	}
	recipe, err := image.NewRecipe(project, images)
	if err != nil {
		return err
	}
	steps := &plan.Plan{}
	if _, err := recipe.Plan(command.Context(), steps); err != nil {
		return err
	}
	if err := steps.Run(command.Context(), c.progress); err != nil {
		return err
	}
	return c.reportLine(struct {
		Image   string `json:"image"`
		Release string `json:"release"`
		Built   int    `json:"layers_built"`
	}{recipe.Image, recipe.Release, len(steps.Steps)}, "Image %s is ready; %s built.", recipe.Image, plural(len(steps.Steps), "layer"))
}

func (c *cli) onImages(find func(stacks.Images, context.Context) ([]stacks.Image, error), none string) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		kind := config.Local // the cache outlives projects, so it can be tended without one
		if _, err := os.Stat(c.file); err == nil || command.Flags().Changed("file") {
			project, err := c.project()
			if err != nil {
				return err
			}
			kind = project.Provider.Kind
		}
		source, err := platform(kind)
		if err != nil {
			return err
		}
		images, err := find(source, command.Context())
		if err != nil {
			return err
		}
		if len(images) == 0 {
			return c.reportLine(images, "%s", none)
		}
		return c.report(images, func(w io.Writer) {
			fmt.Fprintln(w, "LAYER\tSIZE\tBUILT\tIN USE\tHOLDS")
			for _, layer := range images {
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", layer.ID, humanize.Bytes(uint64(layer.Bytes)), humanize.Time(layer.Created),
					either(layer.InUse, "yes", "no"), layer.Label)
			}
		})
	}
}
