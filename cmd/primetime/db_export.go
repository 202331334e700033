package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/userfs"
)

type exportOptions struct {
	shard          string
	final, discard bool
}

func (c *cli) dbExport() *cobra.Command {
	var options exportOptions
	command := &cobra.Command{
		Use: "export [FILE]", Short: "Write a dump that loads unedited into MySQL 8 or an older MariaDB", Args: cobra.MaximumNArgs(1),
		Example: "  primetime db export shop.sql.gz\n  primetime db export | ssh old-host mysql shop",
		RunE: func(command *cobra.Command, args []string) error {
			level := acting
			if options.final {
				level = changing
			} else if options.discard {
				return fault.Usage("--discard-data goes with --final; no other export waits for anything")
			}
			return c.onFleet(level, func(ctx context.Context, f *fleet.Fleet, args []string) error {
				return c.export(ctx, f, options, args)
			})(command, args)
		},
	}
	command.Flags().BoolVar(&options.final, "final", false, "first close the site and finish its jobs, so that the dump misses nothing; reopen or up opens it again")
	discardFlag(command, &options.discard)
	return shardFlag(command, &options.shard)
}

func (c *cli) export(ctx context.Context, f *fleet.Fleet, options exportOptions, args []string) error {
	result := struct {
		File  string   `json:"file"`
		Notes []string `json:"notes"`
	}{append(args, "-")[0], []string{}}
	export := func(w io.Writer) error {
		if options.final {
			if err := c.confirm(ctx, "Close the site, and leave it closed?"); err != nil {
				return err
			}
			if err := f.CloseForExport(ctx, options.discard); err != nil {
				return err
			}
		}
		notes, err := f.Export(ctx, options.shard, w)
		for _, note := range notes {
			c.progress.Warn(note)
		}
		result.Notes = append(result.Notes, notes...)
		return err
	}
	written := func(err error) error {
		if err != nil || !options.final {
			return err
		}
		return f.NoteFinalExport(options.shard)
	}
	if result.File == "-" {
		if c.json || len(args) == 0 && term.IsTerminal(int(os.Stdout.Fd())) {
			return fault.Usage("name a file, such as shop.sql.gz, or send standard output somewhere without --json")
		}
		return written(export(c.out))
	}
	if _, err := os.Stat(filepath.Dir(result.File)); err != nil {
		return fault.Usage("%w; create the folder first", err)
	}
	if info, err := os.Stat(result.File); err == nil && !info.Mode().IsRegular() {
		return fault.Usage("%s is not a file; name one, or - for standard output", result.File)
	} else if err == nil {
		if err := c.confirm(ctx, "Overwrite "+result.File+"?"); err != nil {
			return err
		}
	}
	if err := written(userfs.WriteStream(result.File, compressed(filepath.Ext(result.File), export))); err != nil {
		return err
	}
	return c.reportLine(result, "Wrote %s.", result.File)
}

func compressed(extension string, write func(io.Writer) error) func(io.Writer) error {
	return func(file io.Writer) (err error) {
		var packer io.WriteCloser
		switch extension {
		case ".gz":
			packer = gzip.NewWriter(file)
		case ".zst":
			packer, _ = zstd.NewWriter(file) // only options can fail
		default:
			return write(file)
		}
		return errors.Join(write(packer), packer.Close())
	}
}
