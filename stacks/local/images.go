//go:build linux

package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/primetime-cli/primetime/stacks"
)

const imageFile = "image.json"

// Images keeps each image as one overlay layer on top of its parent's.
type Images struct{}

func layerDir(id string) string { return filepath.Join(root(), "layers", id) }

// Architecture is this machine's own.
func (Images) Architecture() string { return runtime.GOARCH }

// Method is Layered.
func (Images) Method() stacks.Method { return stacks.Layered }

// Has reports whether an image is complete.
func (Images) Has(_ context.Context, id string) (bool, error) { return exists(layerDir(id)), nil }

// layersOf returns an image's folders, the top one first.
func layersOf(id string) (layers []string, err error) {
	for id != "" {
		image, err := readJSON[stacks.Image](filepath.Join(layerDir(id), imageFile))
		if err != nil {
			return nil, fmt.Errorf("image %s is missing; `primetime up` builds it again: %w", id, err)
		}
		layers, id = append(layers, filepath.Join(layerDir(id), "fs")), image.Parent
	}
	return layers, nil
}

// List returns every image, the oldest first.
func (Images) List(context.Context, ...string) ([]stacks.Image, error) {
	used := map[string]bool{}
	for _, pattern := range []string{"fleets/*/" + networkFile, "fleets/*/machines/*/" + machineFile, "builds/*/" + buildFile} {
		users, _ := fs.Glob(os.DirFS(root()), pattern)
		for _, user := range users {
			reference, err := readJSON[stacks.NetworkSpec](filepath.Join(root(), user)) // all three name their image alike
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			layers, _ := layersOf(reference.Image)
			for _, layer := range layers {
				used[filepath.Base(filepath.Dir(layer))] = true
			}
		}
	}
	images := []stacks.Image{}
	files, _ := fs.Glob(os.DirFS(root()), "layers/[^.]*/"+imageFile)
	for _, file := range files {
		image, err := readJSON[stacks.Image](filepath.Join(root(), file))
		if err != nil {
			return nil, err
		}
		image.InUse = used[image.ID]
		images = append(images, image)
	}
	slices.SortFunc(images, func(a, b stacks.Image) int { return a.Created.Compare(b.Created) })
	return images, nil
}

// Prune removes unused images, children before their parents.
func (i Images) Prune(ctx context.Context, _ ...string) ([]stacks.Image, error) {
	if err := sweepBuilds(); err != nil {
		return nil, err
	}
	images, err := i.List(ctx)
	if err != nil {
		return nil, err
	}
	images = slices.DeleteFunc(images, func(image stacks.Image) bool { return image.InUse })
	for _, image := range slices.Backward(images) {
		if err := discard(layerDir(image.ID)); err != nil {
			return nil, err
		}
	}
	return images, nil
}
