// Package backup reads and writes a fleet's data as one zip file, which ordinary tools can also open.
package backup

import (
	"archive/zip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/internal/userfs"
)

// Format is the version of the file's layout.
const Format = 1

// The members of the zip file, besides those that DatabaseMember and FilesMember name.
const (
	RedisMember    = "redis.rdb"
	manifestMember = "manifest.json"
)

// Suffix ends the name of every backup.
const Suffix = ".primetime.zip"

// Name returns a backup's file name, which sorts by time among those with the same subject.
func Name(subject string, taken time.Time) string {
	return subject + "-" + taken.UTC().Format("20060102-150405") + Suffix
}

// DatabaseMember names the dump of the cluster with a label.
func DatabaseMember(cluster string) string {
	if cluster == string(topology.DB) {
		return "database.sql"
	}
	return "shards/" + cluster + ".sql"
}

// FilesMember names the tar file with one node's shared or scratch files.
func FilesMember(node, folder string) string { return "files/" + node + "/" + folder + ".tar" }

// Manifest says what a backup holds.
type Manifest struct {
	Format    int                         `json:"format"`
	ID        string                      `json:"id"`
	Fleet     string                      `json:"fleet"`
	Created   time.Time                   `json:"created"`
	Release   string                      `json:"release"`
	WebNodes  []topology.Node             `json:"web_nodes"`
	Databases map[string]nodeapi.Contents `json:"databases"` // by the cluster's label
	Redis     bool                        `json:"redis"`
	FileCount int                         `json:"file_count"`
	Files     map[string]string           `json:"files"` // member to the digest of its tree
}

// Writer writes a backup under a provisional name.
type Writer struct {
	Manifest
	Path    string
	file    *os.File
	archive *zip.Writer
}

// Create starts a backup that will be at path once it is kept. It overwrites the draft that a killed command of
// the same fleet left.
func Create(path, fleetID string, manifest Manifest) (*Writer, error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, fmt.Errorf("%s exists", path)
	}
	file, err := userfs.Open(filepath.Join(filepath.Dir(path), "."+fleetID+Suffix+".partial"), os.O_WRONLY|os.O_TRUNC)
	if err != nil {
		return nil, err
	}
	manifest.Format, manifest.ID, manifest.Created, manifest.Files = Format, rand.Text(), time.Now().UTC(), map[string]string{}
	manifest.Databases = map[string]nodeapi.Contents{}
	archive := zip.NewWriter(file)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, 2) })
	return &Writer{manifest, path, file, archive}, nil
}

// Add writes the next member.
func (w *Writer) Add(name string, write func(io.Writer) error) error {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: w.Created}
	header.SetMode(0o600)
	member, err := w.archive.CreateHeader(header)
	if err != nil {
		return err
	}
	return write(member)
}

// Keep puts the file on disk and reads it back. It gets its real name only if that, and then prove, succeed.
func (w *Writer) Keep(prove func(*Archive) error) error {
	err := w.Add(manifestMember, func(member io.Writer) error {
		encoder := json.NewEncoder(member)
		encoder.SetIndent("", "  ")
		return encoder.Encode(w.Manifest)
	})
	if err := errors.Join(err, w.archive.Close(), w.file.Sync(), w.file.Close()); err != nil {
		return err
	}
	archive, err := Open(w.file.Name())
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := archive.Check(); err != nil {
		return err
	}
	if err := prove(archive); err != nil {
		return err
	}
	if err := os.Rename(w.file.Name(), w.Path); err != nil {
		return err
	}
	return userfs.SyncDir(filepath.Dir(w.Path))
}

// Discard removes a backup that was not kept.
func (w *Writer) Discard() {
	w.file.Close()
	_ = os.Remove(w.file.Name())
}

// Archive is an open backup.
type Archive struct {
	Manifest
	Path string
	zip  *zip.ReadCloser
}

// Open reads a backup's manifest.
func Open(path string) (*Archive, error) {
	reader, err := zip.OpenReader(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no backup at %s", path)
	} else if err != nil {
		return nil, fmt.Errorf("%s is not a whole Primetime backup (%w); give a file that Primetime wrote, or use `primetime db import` for an SQL dump", path, err)
	}
	reader.RegisterDecompressor(zip.Deflate, flate.NewReader)
	archive := &Archive{Path: path, zip: reader}
	err = archive.Read(manifestMember, func(r io.Reader) error { return json.NewDecoder(r).Decode(&archive.Manifest) })
	if err == nil && archive.Format != Format {
		err = fmt.Errorf("%s has format %d and this Primetime reads %d; use the version that wrote it, or a newer one", path, archive.Format, Format)
	}
	if err != nil {
		reader.Close()
		return nil, err
	}
	return archive, nil
}

// Close closes the file.
func (a *Archive) Close() error { return a.zip.Close() }

// Read passes a member to use. The reader fails at its end if the member is damaged.
func (a *Archive) Read(name string, use func(io.Reader) error) error {
	member, err := a.zip.Open(name)
	if err != nil {
		return fmt.Errorf("%s is not a whole Primetime backup: %w", a.Path, err)
	}
	defer member.Close()
	return use(member)
}

// Check reads every byte, and compares each file with the checksum that its node took.
func (a *Archive) Check() error {
	var err error
	readThrough := func(r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	}
	for cluster := range a.Databases {
		err = errors.Join(err, a.Read(DatabaseMember(cluster), readThrough))
	}
	if a.Redis {
		err = errors.Join(err, a.Read(RedisMember, readThrough))
	}
	for member, digest := range a.Files {
		err = errors.Join(err, a.Read(member, func(r io.Reader) error {
			files, err := tree.Verify(r)
			if err == nil && files.Digest() != digest {
				return fmt.Errorf("%s does not hold the files that its node had", member)
			}
			return err
		}))
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", a.Path, err)
	}
	return nil
}

// Digest returns a file's SHA-256.
func Digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// InBucket lists the backups at a bucket's prefix, in order of name.
func InBucket(ctx context.Context, store *bucket.Bucket) (stored []nodeapi.StoredBackup, err error) {
	err = store.List(ctx, func(object bucket.Object) {
		if strings.HasSuffix(object.Name, Suffix) && !strings.Contains(object.Name, "/") {
			stored = append(stored, nodeapi.StoredBackup{Name: object.Name, Taken: object.Modified, Bytes: object.Size, Place: store.String()})
		}
	})
	return stored, err
}
