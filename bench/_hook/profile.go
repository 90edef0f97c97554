package main

import (
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// init serves --profile. It profiles until SIGUSR1, and then shuts the server down.
func init() {
	prefix := os.Getenv("BENCH_PROFILE")
	if prefix == "" {
		return
	}
	create := func(kind string) *os.File {
		file, err := os.Create(prefix + "." + kind + ".pprof")
		if err != nil {
			log.Fatal(err)
		}
		return file
	}
	if err := pprof.StartCPUProfile(create("cpu")); err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGUSR1)
	go func() {
		<-stop
		pprof.StopCPUProfile()
		if err := pprof.Lookup("allocs").WriteTo(create("allocs"), 0); err != nil {
			log.Fatal(err)
		}
		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			log.Fatal(err)
		}
	}()
}
