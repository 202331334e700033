package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/image"
	"github.com/primetime-cli/primetime/stacks"
)

func (c *cli) image() *cobra.Command {
	return parent("image", "Build, list, export and prune golden images",
		&cobra.Command{Use: "build", Short: "Build the layers that are not cached", Args: cobra.NoArgs, RunE: c.buildImage},
		&cobra.Command{
			Use: "list", Short: "List the cached layers", Args: cobra.NoArgs,
			RunE: c.onImages(looking, stacks.Images.List, "No layer is cached."),
		},
		c.exportImage(),
		&cobra.Command{
			Use: "prune", Short: "Remove the layers that no fleet uses, and list them", Args: cobra.NoArgs,
			RunE: c.onImages(changing, stacks.Images.Prune, "No layer is unused."),
		})
}

// sharesImages reports whether the images are this machine's cache, which needs no fleet, lock or even config.
func (c *cli) sharesImages(command *cobra.Command) bool {
	if _, err := os.Stat(c.file); err != nil {
		return !command.Flags().Changed("file")
	}
	located, err := config.Locate(c.file)
	return err == nil && located.Provider.Kind == config.Local
}

func sharedImages() (stacks.Images, error) {
	platform, err := localPlatform()
	if err != nil {
		return nil, err
	}
	return platform(stacks.Owner{}, nil).Images(), nil
}

func (c *cli) buildImage(command *cobra.Command, args []string) error {
	level := changing
	if c.sharesImages(command) {
		level = looking
	}
	return c.onProject(level, func(ctx context.Context, f *fleet.Fleet, project *config.Project) error {
		if project.Provider.Kind == config.Hosts {
			return fault.Usage("hosts are given their packages by `primetime up`; to clone them ready-made, use `primetime image export`")
		}
		recipe, built, err := f.BuildImage(ctx, project)
		if err != nil {
			return err
		}
		return c.reportLine(struct {
			Image   string `json:"image"`
			Release string `json:"release"`
			Built   int    `json:"layers_built"`
		}{recipe.Image, recipe.Release, built}, "Image %s is ready; %s built.", recipe.Image, plural(built, "layer"))
	})(command, args)
}

func (c *cli) exportImage() *cobra.Command {
	var format, output string
	command := &cobra.Command{
		Use: "export --output FILE", Short: "Write the golden image as a virtual machine's disk, with cloud-init", Args: cobra.NoArgs,
		Example: "  primetime image export --format qcow2 --output ../shop.qcow2",
		RunE: func(command *cobra.Command, _ []string) error {
			if format = strings.ToLower(format); format != "qcow2" && format != "raw" || output == "" {
				return fault.Usage("give --output a file, and --format either qcow2 or raw")
			}
			project, err := c.project()
			if err != nil {
				return err
			}
			images, err := sharedImages()
			if err != nil {
				return err
			}
			if _, err := os.Stat(filepath.Dir(output)); err != nil {
				return fault.Usage("cannot write %s: %w", output, err)
			} else if _, err := os.Lstat(output); err == nil {
				if err := c.confirm(command.Context(), "Overwrite "+output+"?"); err != nil {
					return err
				}
			}
			steps, err := image.PlanExport(command.Context(), project, images, format, output)
			if err == nil {
				err = steps.Run(command.Context(), c.progress)
			}
			if err != nil {
				return err
			}
			return c.reportLine(struct {
				File string `json:"file"`
			}{output}, "%s is ready. Boot it with BIOS firmware, and give cloud-init a user and an SSH key.", output)
		},
	}
	command.Flags().StringVar(&format, "format", "qcow2", "the disk's `FORMAT`: qcow2 or raw")
	command.Flags().StringVar(&output, "output", "", "the `FILE` to write")
	return command
}

func (c *cli) onImages(level reach, find func(stacks.Images, context.Context, ...string) ([]stacks.Image, error), none string) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) (err error) {
		var images []stacks.Image
		if c.sharesImages(command) {
			var source stacks.Images
			if source, err = sharedImages(); err == nil {
				images, err = find(source, command.Context())
			}
		} else {
			err = c.onProject(level, func(ctx context.Context, f *fleet.Fleet, _ *config.Project) (err error) {
				source, used := f.Images()
				images, err = find(source, ctx, used...)
				return err
			})(command, args)
		}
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
