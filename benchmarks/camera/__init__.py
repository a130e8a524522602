"""What a camera product meets: videos, files and HTTP."""
