package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/scaffold"
	"github.com/primetime-cli/primetime/internal/userfs"
)

func (c *cli) initialise() *cobra.Command {
	return &cobra.Command{
		Use: "init", Short: "Write a config for the app in this folder", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if _, err := os.Lstat(c.file); !errors.Is(err, fs.ErrNotExist) {
				return fault.Usage("%s exists and is left as it is; remove it first, or name another file with -f", c.file)
			}
			dir, err := filepath.Abs(filepath.Dir(c.file))
			if err != nil {
				return err
			}
			draft, err := scaffold.For(os.DirFS(dir), filepath.Base(dir))
			if err != nil {
				return fault.Usage("%s: %w", dir, err)
			}
			if err := errors.Join(os.WriteFile(c.file, draft.Render(), 0o644), userfs.Adopt(c.file)); err != nil {
				return err
			}
			for _, warning := range draft.Warnings {
				c.progress.Warn(warning)
			}
			return c.reportLine(struct {
				File string `json:"file"`
				Kind string `json:"kind"`
			}{c.file, draft.Kind}, "Wrote %s for a %s app. Read it, then run `primetime up`.", c.file, draft.Kind)
		},
	}
}
