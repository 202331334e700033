// Package store keeps one fleet's state: versioned, encrypted files in the project or a bucket, with their key outside it.
package store

import (
	"bytes"
	"cmp"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/primetime-cli/primetime/internal/fault"
)

// Format is the version of everything in a store's folder.
const Format = 1

// Folder holds every store of a project, beside its config.
const Folder = ".primetime"

const headerFile = "fleet.json"

// ErrNoFleet means that no fleet was ever created here, or that the last one was torn down.
var ErrNoFleet = errors.New("no fleet")

// Location says which fleet is meant.
type Location struct {
	Config      string // absolute path of primetime.yaml
	Name        string
	Environment string
	Home        string  // the user's own folder, which holds the keys
	Shared      *Shared // nil if the state is kept in the project
}

func (l Location) shelf() shelf {
	if l.Shared != nil {
		return l.Shared
	}
	return l.folder()
}

// place names the bucket, if there is one.
func (l Location) place() string {
	if l.Shared == nil {
		return ""
	}
	return l.Shared.path("")
}

func (l Location) folder() folder {
	return folder(filepath.Join(filepath.Dir(l.Config), Folder, l.Name+"."+l.Environment))
}

// shelf is where a store's files lie. A missing file is fs.ErrNotExist.
type shelf interface {
	path(name string) string
	read(name string) ([]byte, error)
	write(name string, data []byte) error
	remove(name string) error
	// appendLine is safe for any number of commands at once.
	appendLine(name string, line []byte) error
	// lines leaves out one that a crash has torn, which was never acknowledged.
	lines(name string) ([][]byte, error)
	removeLog(name string) error
	// clear removes all but the lock.
	clear() error
}

// Header is the one file in a store that is not encrypted.
type Header struct {
	Format      int    `json:"format"`
	ID          string `json:"id"`
	Name        string `json:"name"`
	Environment string `json:"environment"`
	Provider    string `json:"provider"`
}

// Store is an open fleet's state.
type Store struct {
	Header
	location Location
	shelf    shelf
	secret   []byte
	aead     cipher.AEAD
}

// Open returns the store at a location, or ErrNoFleet. A store that cannot be read is never reported as absent.
func Open(location Location) (*Store, error) {
	header, at, err := readHeader(location)
	if err != nil {
		return nil, err
	}
	key, err := findKey(location.Home, header.ID)
	if err != nil && location.Shared != nil {
		return nil, fault.Refused("cannot read the key of fleet %s: %v; have a colleague run `primetime state key`, and give its output to `primetime state join`", header.Name, err)
	} else if err != nil {
		return nil, fault.Refused("cannot read the key of fleet %s: %v; copy that file from the machine or user that ran `primetime up`", header.Name, err)
	}
	return newStore(location, at, header, key)
}

func readHeader(location Location) (header Header, at shelf, err error) {
	at = location.shelf()
	data, err := at.read(headerFile)
	if errors.Is(err, fs.ErrNotExist) && location.Shared != nil { // Claim has yet to move it
		at = location.folder()
		data, err = at.read(headerFile)
	}
	switch path := at.path(headerFile); {
	case errors.Is(err, fs.ErrNotExist):
		err = explainAbsence(location)
	case err != nil:
	case json.Unmarshal(data, &header) != nil || !ValidID(header.ID):
		err = damaged(path)
	case header.Format != Format:
		err = fault.Refused("%s has format %d and this Primetime reads %d; use the version that wrote it, or a newer one", path, header.Format, Format)
	}
	return header, at, err
}

func damaged(path string) error {
	return fault.Refused("%s is damaged or missing, so nothing was changed; put back a copy of its folder", path)
}

func newStore(location Location, at shelf, header Header, key []byte) (*Store, error) {
	aead, err := chacha20poly1305.NewX(key)
	if err != nil {
		return nil, damaged(keyPath(location.Home, header.ID))
	}
	return &Store{Header: header, location: location, shelf: at, secret: key, aead: aead}, nil
}

// Create starts a new fleet's store, which exists only once fill has written its first files. The caller holds
// the lock.
func Create(location Location, provider string, fill func(*Store) error) (*Store, error) {
	id, secret := make([]byte, 6), make([]byte, chacha20poly1305.KeySize)
	rand.Read(id)
	rand.Read(secret)
	s, err := newStore(location, location.shelf(), Header{Format, hex.EncodeToString(id), location.Name, location.Environment, provider}, secret)
	if err != nil {
		return nil, err
	}
	if err := s.markLive(false); err != nil {
		return nil, err
	}
	return s, s.Refill(fill)
}

// Refill empties the store, and has it exist again once fill is done.
func (s *Store) Refill(fill func(*Store) error) error {
	header, err := json.MarshalIndent(s.Header, "", "  ")
	if err = cmp.Or(err, s.shelf.clear()); err != nil {
		return err
	}
	if err := fill(s); err != nil {
		return err
	}
	if err := s.shelf.write(headerFile, header); err != nil {
		return err
	}
	return s.markLive(true)
}

// Claim records beside the key that the fleet exists and where its config now is, and moves the store to its
// bucket if it is not there yet. The caller holds the lock.
func (s *Store) Claim() error {
	if old, inProject := s.shelf.(folder); inProject && s.location.Shared != nil {
		s.shelf = s.location.Shared
		if err := s.Refill(func(s *Store) error { return old.copyTo(s.shelf) }); err != nil {
			return err
		}
		return cmp.Or(old.remove(headerFile), old.clear())
	}
	return s.markLive(true)
}

// Delete forgets a fleet that has nothing left running. Each prefix of its steps leaves a state that Open
// understands.
func (s *Store) Delete() error {
	if err := s.markLive(false); err != nil {
		return err
	}
	if shared := s.location.Shared; shared != nil {
		if err := shared.write(tombstone(s.ID), nil); err != nil {
			return err
		}
	}
	if err := s.shelf.remove(headerFile); err != nil {
		return err
	}
	return errors.Join(s.shelf.clear(), Forget(s.location.Home, s.ID))
}

// Place is where the files are.
func (s *Store) Place() string { return s.path("") }

func (s *Store) path(name string) string { return s.shelf.path(name) }

func (s *Store) seal(name string, value any) ([]byte, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	nonce := make([]byte, s.aead.NonceSize())
	rand.Read(nonce)
	return s.aead.Seal(nonce, nonce, plain, []byte(name)), nil
}

func (s *Store) unseal(name string, sealed []byte, value any) error {
	size := s.aead.NonceSize()
	if len(sealed) < size {
		return damaged(s.path(name))
	}
	plain, err := s.aead.Open(nil, sealed[:size], sealed[size:], []byte(name))
	if err != nil {
		return damaged(s.path(name))
	}
	if err := json.NewDecoder(bytes.NewReader(plain)).Decode(value); err != nil {
		return fmt.Errorf("read %s: %w", s.path(name), err)
	}
	return nil
}

// Save replaces a file with value, atomically and durably.
func (s *Store) Save(name string, value any) error {
	sealed, err := s.seal(name, value)
	if err != nil {
		return err
	}
	return s.shelf.write(name, sealed)
}

// Load reads a file into value, and leaves value alone if there is no such file.
func (s *Store) Load(name string, value any) (found bool, err error) {
	sealed, err := s.shelf.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, s.unseal(name, sealed, value)
}

// Require reads a file that must exist.
func (s *Store) Require(name string, value any) error {
	found, err := s.Load(name, value)
	if err == nil && !found {
		return damaged(s.path(name))
	}
	return err
}

// Spare is a second place for files, beside the key, which outlives the loss of the store.
func (s *Store) Spare() *Store {
	spare := *s
	spare.shelf = folder(s.PrivateDir())
	return &spare
}

// DefaultEnvironment is the one that a command means unless it names another.
const DefaultEnvironment = "production"
