#!/bin/sh
# Makes the videos in this folder with FFmpeg: 100 frames at 25 a second, with a keyframe every 10.
# The left half of frame n has the luma 20 + 2 n, and the right half is noise.
set -e
cd "$(dirname "$0")"
ff() { ffmpeg -v error -y "$@"; }
ff -f lavfi -i "nullsrc=s=32x16:r=25:d=4,geq=lum='if(lt(X,16),20+2*N,100+40*random(0))':cb=128:cr=128" \
    -c:v libx264 -qp 20 -x264-params keyint=10:scenecut=0:b-adapt=0:bframes=2 plain.mkv
ff -i plain.mkv -c copy -movflags faststart plain.mp4
ff -i plain.mkv -c copy -bsf:v h264_mp4toannexb -r 25 plain.avi
ff -i plain.mkv -c copy plain.ts
ff -i plain.mkv -vf "select='lt(n,20)+not(mod(n,5))'" -fps_mode vfr -c:v libx264 -qp 20 -g 5 variable-rate.mkv
ff -i plain.mkv -f lavfi -i anullsrc=r=8000:cl=mono:d=10 -c:v copy -c:a aac long-sound.mkv
ff -ss 2.32 -i plain.mp4 -c copy trimmed.mp4
ff -f lavfi -i "nullsrc=s=32x16:r=25:d=0.08,format=gray16le,geq=lum='7000+2000*X/31'" -c:v ffv1 thermal.mkv
