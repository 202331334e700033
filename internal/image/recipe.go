// Package image builds the golden image as a chain of layers, each named by a digest of all that went into it.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/nodebin"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/templates"
)

type layer struct {
	id, parent, label string
	build             func(ctx context.Context, builder *remote.Host, say plan.Say) error
	// A layer of the system also says how it is installed without a builder.
	inPlace string
	files   tree.Manifest
}

// Recipe is the image that a project calls for.
type Recipe struct {
	// System is the top layer without the release: nodes that share it have the same packages.
	System  string
	Image   string
	Release string

	project *config.Project
	source  *release.Folder
	images  stacks.Images
	program nodebin.Program
	layers  []layer
}

// NewRecipe reads the project's source and works out every layer's name. It builds nothing.
func NewRecipe(project *config.Project, images stacks.Images) (*Recipe, error) {
	return newRecipe(project, images, images.Method() != stacks.Layered)
}

func newRecipe(project *config.Project, images stacks.Images, exposed bool) (*Recipe, error) {
	program, err := nodebin.For(images.Architecture())
	if err != nil {
		return nil, err
	}
	source, err := release.ReadFolder(project)
	if err != nil {
		return nil, err
	}
	r := &Recipe{project: project, source: source, images: images, program: program}
	app := project.App
	r.addScript("base: Debian 13 and the daemons", nil, func(inPlace bool) templates.Layer {
		return templates.Layer{Packages: shell.Join(roles.Packages()...), Steps: string(templates.Render(templates.BaseSteps{
			User: nodeapi.AppUser, AppDir: nodeapi.AppDir, ConfigDir: nodeapi.ConfigDir, EmptyDatabase: nodeapi.EmptyDatabase, InPlace: inPlace,
		}))}
	})
	if packages := slices.Compact(slices.Sorted(slices.Values(app.Packages))); len(packages) > 0 {
		r.addScript("packages: "+strings.Join(packages, " "), nil, always(templates.Layer{Packages: shell.Join(packages...)}))
	}
	if app.Setup != "" {
		files, err := source.Select(setupFiles(app, source.Dir))
		if err != nil {
			return nil, err
		}
		r.addScript(setupLabel, files, always(templates.Layer{
			Steps: fmt.Sprintf("(cd %s && %s)\nrm -rf %[1]s", setupDir, shell.Join("sh", "-c", app.Setup)),
		}))
	}
	if exposed {
		r.addScript("firewall", nil, always(templates.Layer{Packages: roles.FirewallPackage}))
	}
	r.System = r.Image
	r.Release = nodeapi.Fingerprint(source.Digest())[:12]
	if app.Build != "" {
		r.Release = nodeapi.Fingerprint(source.Digest(), app.Build, app.Env, r.System)[:12]
	}
	precompile := roles.Fleet{Config: project.Config}.PrecompileVCL()
	r.add(fmt.Sprintf("release %s of %s", r.Release, project.Name), nodeapi.Fingerprint(r.Release, program.Version, precompile),
		func(ctx context.Context, builder *remote.Host, say plan.Say) error {
			if err := r.installRelease(ctx, builder, say); err != nil {
				return err
			}
			return errors.Join(builder.Do(ctx, nodeapi.SeedSpares, r.Release), builder.Script(ctx, precompile, nil))
		})
	return r, nil
}

// Use gives the recipe the images of a fleet that has only now got its id.
func (r *Recipe) Use(images stacks.Images) { r.images = images }

func (r *Recipe) add(label, inputs string, build func(context.Context, *remote.Host, plan.Say) error) {
	id := nodeapi.Fingerprint(r.images.Architecture(), r.Image, inputs)
	r.layers = append(r.layers, layer{id: id, parent: r.Image, label: label, build: build})
	r.Image = id
}

const (
	setupLabel = "setup"
	setupDir   = "/var/tmp/primetime-setup"
)

func always(script templates.Layer) func(bool) templates.Layer {
	return func(bool) templates.Layer { return script }
}

func (r *Recipe) addScript(label string, files tree.Manifest, describe func(inPlace bool) templates.Layer) {
	render := func(inPlace bool) string {
		data := describe(inPlace)
		data.InPlace = inPlace
		return string(templates.Render(data))
	}
	script, position := render(false), len(r.layers)
	r.add(label, nodeapi.Fingerprint(script, files.Digest()), func(ctx context.Context, builder *remote.Host, say plan.Say) error {
		if label == setupLabel {
			err := relay.Pipe(func(w io.Writer) error { return tree.Pack(w, r.source.Dir, files) }, func(archive io.Reader) error { return unpackSetup(ctx, builder, archive) })
			if err != nil {
				return err
			}
		}
		mark := fmt.Sprintf("\necho %s >%s\n", r.layers[position].id, nodeapi.SystemFile)
		err := runNarrated(ctx, builder, script+mark, say)
		if err != nil && label == setupLabel {
			return fmt.Errorf("%w\nIf a file is missing, list it in app.setup_files: the command sees only those, and the ones that it names in full", err)
		}
		return err
	})
	r.layers[position].inPlace, r.layers[position].files = render(true), files
}

func unpackSetup(ctx context.Context, host *remote.Host, archive io.Reader) error {
	return host.Script(ctx, fmt.Sprintf("rm -rf %s && mkdir %[1]s && tar -xC %[1]s --warning=no-unknown-keyword", setupDir), archive)
}

// setupFiles is what app.setup gets to see: the files that its command names, and app.setup_files. Were it the
// whole source, every change of code would run it again.
func setupFiles(app config.App, dir string) []string {
	names := slices.Clone(app.SetupFiles)
	for _, word := range strings.FieldsFunc(app.Setup, func(r rune) bool { return strings.ContainsRune(" \t\n\"';&|<>()=", r) }) {
		if info, err := os.Lstat(filepath.Join(dir, word)); err == nil && !info.IsDir() && filepath.IsLocal(word) {
			names = append(names, path.Clean(word))
		}
	}
	return names
}

// installRelease gives the build app.env and no secret: what it writes becomes part of the image.
func (r *Recipe) installRelease(ctx context.Context, builder *remote.Host, say plan.Say) error {
	shipment := &release.Shipment{ID: r.Release, Source: r.source}
	defer shipment.Close()
	say("sending the source")
	if err := builder.InstallProgram(ctx); err != nil {
		return err
	}
	if err := shipment.To(ctx, builder, ""); err != nil || r.project.App.Build == "" {
		return err
	}
	say("running app.build")
	return builder.Do(ctx, nodeapi.BuildRelease, nodeapi.Build{Release: r.Release, Command: r.project.App.Build, Env: r.project.App.Env})
}
