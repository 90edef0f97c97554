#!/usr/bin/env bash
# Builds stand-ins for the official postgres and golang images, for a Debian
# machine that reaches no image registry. Run it as root, from the repository's
# root. An image that is up to date is left alone.
set -euo pipefail

postgres=orderd-standin-postgres
golang=orderd-standin-golang
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT

# current IMAGE INPUTS tells whether the image was built from these inputs.
current() { [[ $(docker image inspect --format '{{.Config.Labels.inputs}}' "$1" 2>/dev/null) == "$2" ]]; }
digest() { cat "$@" | sha256sum | cut -c-16; }

build_postgres() {
	local entrypoint=test/cluster/standin-postgres.sh root=$scratch/root inputs mirror suite
	inputs=$(declare -f build_postgres | digest - $entrypoint)
	if current $postgres "$inputs"; then return; fi

	suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $suite" 'Component: main' | sed -n 1p)
	# A mount namespace of its own keeps debootstrap's /proc from outliving it.
	unshare --mount debootstrap --variant=minbase --include=ca-certificates,postgresql \
		"$suite" "$root" "$mirror" >"$scratch/log" 2>&1 || { tail -30 "$scratch/log"; exit 1; }
	rm -rf "$root"/var/cache/apt "$root"/usr/share/{doc,locale,man} "$root"/usr/lib/*/lib{LLVM,z3}* "$root"/var/lib/postgresql/*
	chroot "$root" sh -c 'ln -sf /usr/lib/postgresql/*/bin/* /usr/local/bin'
	install $entrypoint "$root/usr/local/bin/docker-entrypoint.sh"
	# PGDATA names the version, as it does in the official images from 18 on.
	docker build --quiet --tag $postgres - <<-END
		FROM $(tar -C "$root" -c . | docker import -)
		ENV PATH=/usr/local/bin:/usr/bin:/bin PGDATA=/var/lib/postgresql/15/docker
		ENTRYPOINT ["docker-entrypoint.sh"]
		CMD ["postgres"]
		STOPSIGNAL SIGINT
		LABEL inputs=$inputs
	END
}

# dependencies TEMPLATE describes each package that orderd's own packages import.
dependencies() {
	CGO_ENABLED=0 go list -trimpath -deps "${@:2}" -f "{{if not (and .Module .Module.Main)}}$1{{end}}" ./... | grep .
}

# A shell, this machine's toolchain, and the packages that orderd imports, both
# as source and compiled. It holds no more, because without overlayfs Docker
# walks every file of an image after every step of a build.
build_golang() {
	local goroot modules cache inputs kind template=
	goroot=$(go env GOROOT) modules=$(go env GOMODCACHE) cache=$(go env GOCACHE)
	for kind in Go S H Syso Embed; do template+="{{range .${kind}Files}}{{\$.Dir}}/{{println .}}{{end}}"; done
	dependencies "$template" >"$scratch/files"
	inputs=$({ declare -f build_golang; go version; } | digest - go.mod "$scratch/files")
	if current $golang "$inputs"; then return; fi

	dependencies '{{.Export}}' -export >"$scratch/compiled"
	{
		cat "$scratch/compiled"
		# The cache finds a compiled package through an action file that names its hash.
		sed 's|.*/||; s/-d$//' "$scratch/compiled" | grep -rlF --include '*-a' -f - "$cache"
		find "$goroot"/{VERSION,go.env,bin/go,pkg,src/go.mod,src/vendor/modules.txt,src/runtime/cgo}
		go mod download -json | sed -nE 's/^\t"(Info|Dir)": "(.*)",$/\2/p; s/^\t"Zip": "(.*)",$/\1\n\1hash/p'
		find "$modules/cache/download" -name '*.mod' # after the download, which fetches some
	} >>"$scratch/files"

	docker run --rm --entrypoint sh $postgres -c 'tar -ch --no-recursion /tmp /etc/ssl/certs/ca-certificates.crt \
		$(ldd /bin/sh /bin/cp /bin/mkdir | grep -o "/[^ :]*" | sort -u) 2>/dev/null' >"$scratch/root.tar"
	sort -u "$scratch/files" | tar -rPhf "$scratch/root.tar" --no-recursion -T - \
		--transform "s|^$goroot|usr/local/go|;s|^$modules|go/pkg/mod|;s|^$cache|go/cache|"
	docker import --change 'ENV PATH=/usr/local/go/bin:/bin GOPATH=/go GOCACHE=/go/cache GOPROXY=off' \
		--change "LABEL inputs=$inputs" - $golang <"$scratch/root.tar"
}

build_postgres
if [[ ${1-} == postgres ]]; then exit; fi
build_golang

# Compose reads .env.
touch .env
sed -i -E -e '/^(GO|POSTGRES)_IMAGE=/d' -e '$a\' .env
printf 'GO_IMAGE=%s\nPOSTGRES_IMAGE=%s\n' $golang $postgres >>.env
