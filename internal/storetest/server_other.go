//go:build !linux

package storetest

import "syscall"

// diesWithParent has no counterpart here: a killed test leaves its servers running.
func diesWithParent() *syscall.SysProcAttr { return nil }
