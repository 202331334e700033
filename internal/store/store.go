// Package store keeps one fleet's state: versioned, encrypted files in the project, with their key outside it.
package store

import (
	"bytes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/userfs"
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
	Home        string // the user's own folder, which holds the keys
}

func (l Location) dir() string {
	return filepath.Join(filepath.Dir(l.Config), Folder, l.Name+"."+l.Environment)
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
	aead     cipher.AEAD
}

// Open returns the store at a location, or ErrNoFleet. A store that cannot be read is never reported as absent.
func Open(location Location) (*Store, error) {
	path := filepath.Join(location.dir(), headerFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, explainAbsence(location)
	} else if err != nil {
		return nil, err
	}
	var header Header
	if err := json.Unmarshal(data, &header); err != nil || !validID.MatchString(header.ID) {
		return nil, damaged(path)
	}
	if header.Format != Format {
		return nil, fault.Refused("%s has format %d and this Primetime reads %d; use the version that wrote it, or a newer one", path, header.Format, Format)
	}
	key, err := readKey(location.Home, header.ID)
	if err != nil {
		return nil, fault.Refused("cannot read the key of fleet %s: %v; copy that file from the machine or user that ran `primetime up`", header.Name, err)
	}
	return newStore(location, header, key.Key)
}

func damaged(path string) error {
	return fault.Refused("%s is damaged or missing, so nothing was changed; put back a copy of its folder", path)
}

func newStore(location Location, header Header, key []byte) (*Store, error) {
	aead, err := chacha20poly1305.NewX(key)
	if err != nil {
		return nil, damaged(keyPath(location.Home, header.ID))
	}
	return &Store{Header: header, location: location, aead: aead}, nil
}

// Create starts a new fleet's store, which exists only once fill has written its first files. The caller holds
// the lock.
func Create(location Location, provider string, fill func(*Store) error) (*Store, error) {
	key, err := createKey(location, provider)
	if err != nil {
		return nil, err
	}
	s, err := newStore(location, key.Header, key.Key)
	if err != nil {
		return nil, err
	}
	header, err := json.MarshalIndent(key.Header, "", "  ")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.clear(), fill(s)); err != nil {
		return nil, err
	}
	if err := userfs.WriteFile(s.path(headerFile), header); err != nil {
		return nil, err
	}
	return s, s.Claim()
}

// Delete forgets a fleet that has nothing left running. Each prefix of its steps leaves a state that Open
// understands.
func (s *Store) Delete() error {
	if err := s.markLive(false); err != nil {
		return err
	}
	if err := os.Remove(s.path(headerFile)); err != nil {
		return err
	}
	return errors.Join(s.clear(), Forget(s.location.Home, s.ID))
}

func (s *Store) clear() error {
	entries, err := os.ReadDir(s.location.dir())
	for _, entry := range entries {
		if entry.Name() != lockFile {
			err = errors.Join(err, os.Remove(s.path(entry.Name())))
		}
	}
	return err
}

func (s *Store) path(name string) string { return filepath.Join(s.location.dir(), name) }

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
	return userfs.WriteFile(s.path(name), sealed)
}

// Load reads a file into value, and leaves value alone if there is no such file.
func (s *Store) Load(name string, value any) (found bool, err error) {
	sealed, err := os.ReadFile(s.path(name))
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
