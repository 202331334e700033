package tree

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Clash is a file that had to take another name.
type Clash struct{ Path, KeptAs string }

// Merged is the outcome of Merge.
type Merged struct {
	Entries int
	Clashes []Clash
}

// Merge adds a stream's entries to a folder that is in use, and overwrites nothing: where a name is taken by
// something else, the newcomer gets the origin in its name. Merging the same stream again adds nothing.
// Each file is written in staging, a folder below dir that the app does not look at, and appears whole.
func Merge(r io.Reader, dir, staging, origin string, owner Owner) (merged Merged, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return merged, err
	}
	defer root.Close()
	if err := root.MkdirAll(staging, 0o700); err != nil {
		return merged, err
	}
	movedFolders := map[string]string{}
	err = Unpack(r, func(entry Entry, content io.Reader) error {
		wanted := entry.Path
		if parent, moved := movedFolders[path.Dir(wanted)]; moved {
			wanted = path.Join(parent, path.Base(wanted))
		}
		name, err := place(root, wanted, path.Join(staging, rand.Text()), origin, entry, content, owner)
		if err != nil {
			return err
		}
		if name != entry.Path && entry.Mode.IsDir() {
			movedFolders[entry.Path] = name
		}
		if merged.Entries++; name != wanted {
			merged.Clashes = append(merged.Clashes, Clash{entry.Path, name})
		}
		return nil
	})
	return merged, err
}

func place(root *os.Root, wanted, draft, origin string, entry Entry, content io.Reader, owner Owner) (string, error) {
	drafted := false
	for attempt := 0; ; attempt++ {
		name := alternative(wanted, origin, attempt)
		present, err := Describe(root.Name(), name)
		if err == nil && present.Mode.Type() == entry.Mode.Type() && present.Content == entry.Content {
			return name, nil
		} else if err == nil {
			continue
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if !entry.Mode.IsRegular() {
			err = owner.Write(root, name, entry, nil)
		} else {
			if !drafted {
				defer root.Remove(draft)
				if err := owner.Write(root, draft, entry, content); err != nil {
					return "", err
				}
				drafted = true
			}
			err = root.Link(draft, name) // unlike a rename, it fails if the app has just taken the name
		}
		if !errors.Is(err, fs.ErrExist) {
			return name, err
		}
		attempt-- // look again at what took it
	}
}

// alternative turns a/photo.jpg into a/photo.from-ORIGIN.jpg, then a/photo.from-ORIGIN-2.jpg.
func alternative(name, origin string, attempt int) string {
	if attempt == 0 {
		return name
	}
	mark := ".from-" + origin
	if attempt > 1 {
		mark += fmt.Sprintf("-%d", attempt)
	}
	dir, base := path.Split(name)
	extension := path.Ext(base)
	if extension == base || len(extension) > 32 {
		extension = ""
	}
	const longestName = 255
	stem := strings.TrimSuffix(base, extension)
	return dir + stem[:min(len(stem), longestName-len(mark)-len(extension))] + mark + extension
}
