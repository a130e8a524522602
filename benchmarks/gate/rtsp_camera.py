"""A real RTSP camera on loopback: mediamtx, fed by ffmpeg."""

import subprocess

from helpers import free_port, is_listening, require_programs, wait_for

PASSWORD = "s3cret-word"
CONFIG = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers:
- user: admin
  pass: {password}
  permissions: [{{action: publish}}, {{action: read}}]
paths:
  all_others:
"""


class RtspCamera:
    def __init__(self, folder, video):
        require_programs("mediamtx", "ffmpeg")
        self._port, self._video, self._processes = free_port(), video, []
        self._config = folder / f"mediamtx-{self._port}.yml"
        self._config.write_text(CONFIG.format(port=self._port, password=PASSWORD))
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self._port}/lane"

    def start(self):
        log = self._config.with_suffix(".log")
        with log.open("w") as output:
            self._processes.append(subprocess.Popen(["mediamtx", self._config], stdout=output))
        wait_for(lambda: is_listening(self._port))
        feed = (
            f"-v quiet -nostdin -re -stream_loop -1 -i {self._video} -c:v libx264 -preset ultrafast"
        )
        feed += f" -tune zerolatency -g 10 -pix_fmt yuv420p -f rtsp -rtsp_transport tcp {self.url}"
        self._processes.append(subprocess.Popen(["ffmpeg", *feed.split()]))
        wait_for(lambda: "is publishing" in log.read_text())

    def stop(self):
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
