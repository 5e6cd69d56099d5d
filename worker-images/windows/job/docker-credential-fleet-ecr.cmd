@echo off
rem Docker starts only programs and batch files.
"%~dp0..\python\fleet-python.exe" "%~dp0ecr_credentials.py" %1
exit /b %ERRORLEVEL%
