package tree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"
)

const digestRecord = "PRIMETIME.sha256"

// Pack writes entries of the folder at root as a tar stream. It fails on a file that has changed since its scan.
func Pack(w io.Writer, root string, entries Manifest) error { return pack(w, entries, Below(root)) }

// Locate says which file holds an entry's content.
type Locate func(Entry) string

// Below locates entries in the folder that was scanned.
func Below(root string) Locate {
	return func(entry Entry) string { return filepath.Join(root, entry.Path) }
}

func pack(w io.Writer, entries Manifest, locate Locate) error {
	archive := tar.NewWriter(w)
	for _, entry := range entries {
		header := &tar.Header{Name: entry.Path, Mode: int64(entry.Mode.Perm()), ModTime: time.Unix(0, entry.Modified), Format: tar.FormatPAX}
		switch entry.Mode.Type() {
		case fs.ModeDir:
			header.Typeflag = tar.TypeDir
		case fs.ModeSymlink:
			header.Typeflag, header.Linkname = tar.TypeSymlink, entry.Content
		default:
			header.Typeflag, header.Size, header.PAXRecords = tar.TypeReg, entry.Size, map[string]string{digestRecord: entry.Content}
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if entry.Mode.IsRegular() {
			if err := packFile(archive, locate(entry), entry); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

func packFile(w io.Writer, path string, entry Entry) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return entry.Copy(w, file)
}

// Copy copies a file's content, and fails unless it is what the entry describes.
func (e Entry) Copy(to io.Writer, from io.Reader) error {
	_, digest, err := copyHashing(to, from)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && digest != e.Content {
		return fmt.Errorf("%q changed or was damaged while it was copied; run the command again", e.Path)
	}
	return err
}

// Unpack calls visit with each entry of a stream that Pack wrote.
func Unpack(r io.Reader, visit func(entry Entry, content io.Reader) error) error {
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !filepath.IsLocal(header.Name) {
			return fmt.Errorf("%q points outside its folder", header.Name)
		}
		entry := Entry{
			Path: header.Name, Mode: header.FileInfo().Mode() & (fs.ModeType | fs.ModePerm), Size: header.Size,
			Modified: header.ModTime.UnixNano(), Content: header.Linkname + header.PAXRecords[digestRecord],
		}
		if err := visit(entry, archive); err != nil {
			return err
		}
	}
}

// Verify reads a whole stream, checking every file's content, and returns what it holds.
func Verify(r io.Reader) (manifest Manifest, err error) {
	err = Unpack(r, func(entry Entry, content io.Reader) error {
		if manifest = append(manifest, entry); entry.Mode.IsRegular() {
			return entry.Copy(io.Discard, content)
		}
		return nil
	})
	return manifest, err
}

// Owner is who gets the files that are written.
type Owner struct{ UID, GID int }

// Write creates an entry under a name that does not exist yet.
func (o Owner) Write(root *os.Root, name string, entry Entry, content io.Reader) error {
	switch entry.Mode.Type() {
	case fs.ModeSymlink:
		if err := root.Symlink(entry.Content, name); err != nil {
			return err
		}
		return root.Lchown(name, o.UID, o.GID)
	case fs.ModeDir:
		// Readable from the first moment, or the file replicator could not watch it.
		if err := root.Mkdir(name, 0o755); err != nil {
			return err
		}
		return errors.Join(root.Lchown(name, o.UID, o.GID), root.Chmod(name, entry.Mode.Perm()))
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(entry.Copy(file, content), file.Chown(o.UID, o.GID), file.Chmod(entry.Mode.Perm()), file.Close()); err != nil {
		return err
	}
	return root.Chtimes(name, time.Time{}, time.Unix(0, entry.Modified))
}

// PackCompressed is Pack inside one zstd frame.
func PackCompressed(w io.Writer, entries Manifest, locate Locate) error {
	stream, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
	if err != nil {
		return err
	}
	if err := pack(stream, entries, locate); err != nil {
		return err // the frame stays open, so that no reader takes it for whole
	}
	return stream.Close()
}
