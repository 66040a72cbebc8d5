# One program's package. scripts/package sets the variables, and runs nfpm in a folder that holds root/ and the scripts.
name: ${PROGRAM}
version: ${VERSION}
arch: ${ARCH}
section: net
maintainer: The metrelay project
description: ${PROGRAM} of metrelay, a relay for weather observations
contents:
  # A pattern, since a tree would make the package own /usr/bin.
  - src: root/usr/**
    dst: /usr
scripts:
  postinstall: postinstall.sh
  preremove: preremove.sh
